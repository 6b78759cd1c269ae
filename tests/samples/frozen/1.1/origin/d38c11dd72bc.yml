dest: '{{ must_env "HOST_DIR" }}/web'
app: web
commands: {report_lines: 2, post: ['cat $STRETCHER_DEST/version >>$HOST_DIR/started; if test -e $STRETCHER_DEST/bad; then echo no database; exit 1; fi']}
src: http://releases.example/41df0c7e64c579a372494333bd48e8beb790826135f0d7e9b78ceacffe777f3a.tar.gz
checksum: 41df0c7e64c579a372494333bd48e8beb790826135f0d7e9b78ceacffe777f3a
x-stretcher-labels: {"version": "web-1"}
