dest: '{{ must_env "HOST_DIR" }}/web'
app: web
commands: {report_lines: 2, post: ['cat $STRETCHER_DEST/version >>$HOST_DIR/started; if test -e $STRETCHER_DEST/bad; then echo no database; exit 1; fi']}
src: http://releases.example/6300ac95c43e4861bc0cd1a25ae96aff68492135b9d9b7058728c3cb8a25c7e6.tar.gz
checksum: 6300ac95c43e4861bc0cd1a25ae96aff68492135b9d9b7058728c3cb8a25c7e6
x-stretcher-labels: {"version": "web-3"}
