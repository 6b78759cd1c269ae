dest: '{{ must_env "HOST_DIR" }}/web'
app: web
commands: {report_lines: 2, post: ['cat $STRETCHER_DEST/version >>$HOST_DIR/started; if test -e $STRETCHER_DEST/bad; then echo no database; exit 1; fi']}
src: http://releases.example/de81626ec860cd8310d0200785f70eace15b33dc48bd8b920f1eb18f2b42bd63.tar.gz
checksum: de81626ec860cd8310d0200785f70eace15b33dc48bd8b920f1eb18f2b42bd63
x-stretcher-labels: {"version": "web-1"}
