dest: '{{ must_env "HOST_DIR" }}/web'
app: web
commands: {report_lines: 2, post: ['cat $STRETCHER_DEST/version >>$HOST_DIR/started; if test -e $STRETCHER_DEST/bad; then echo no database; exit 1; fi']}
src: http://releases.example/1ee3d1ff90dbf0da49d3682a7cc6318129bf7acf75f3ab34f4c1de34c44640cd.tar.gz
checksum: 1ee3d1ff90dbf0da49d3682a7cc6318129bf7acf75f3ab34f4c1de34c44640cd
x-stretcher-labels: {"version": "web-1"}
