dest: '{{ must_env "HOST_DIR" }}/web'
app: web
excludes: [/uploads/]
commands: {report_lines: 2, post: ['cat $STRETCHER_DEST/version >>$HOST_DIR/started; if test -e $STRETCHER_DEST/bad; then echo no database; exit 1; fi']}
src: http://releases.example/225794061e4cff63b924504a0938e717b216e58e4df36995ec3c200d2a32eaf9.tar.gz
checksum: 225794061e4cff63b924504a0938e717b216e58e4df36995ec3c200d2a32eaf9
x-stretcher-labels: {"version": "web-2"}
