dest: '{{ must_env "HOST_DIR" }}/web'
app: web
commands: {report_lines: 2, post: ['cat $STRETCHER_DEST/version >>$HOST_DIR/started; if test -e $STRETCHER_DEST/bad; then echo no database; exit 1; fi']}
src: http://releases.example/c9f26dfea9f54b48a1d8c813147fcb2a91dd4229e67600e6d5f2751fc8cf0a89.tar.gz
checksum: c9f26dfea9f54b48a1d8c813147fcb2a91dd4229e67600e6d5f2751fc8cf0a89
x-stretcher-labels: {"version": "web-3"}
