dest: '{{ must_env "HOST_DIR" }}/web'
app: web
commands: {report_lines: 2, post: ['cat $STRETCHER_DEST/version >>$HOST_DIR/started; if test -e $STRETCHER_DEST/bad; then echo no database; exit 1; fi']}
src: http://releases.example/49d8e217d3c4db0907769d546df55346d3223d5c8532b7c40e52b8006e20b952.tar.gz
checksum: 49d8e217d3c4db0907769d546df55346d3223d5c8532b7c40e52b8006e20b952
x-stretcher-labels: {"version": "web-4"}
