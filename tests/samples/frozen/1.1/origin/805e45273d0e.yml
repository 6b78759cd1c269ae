dest: '{{ must_env "HOST_DIR" }}/web'
app: web
commands: {report_lines: 2, post: ['cat $STRETCHER_DEST/version >>$HOST_DIR/started; if test -e $STRETCHER_DEST/bad; then echo no database; exit 1; fi']}
src: http://releases.example/51a0a0df5c7517056afaab24b9bfb571891dcca38fe728453ac59a53c322fa84.tar.gz
checksum: 51a0a0df5c7517056afaab24b9bfb571891dcca38fe728453ac59a53c322fa84
x-stretcher-labels: {"version": "web-1"}
