app: web
src: http://releases.example/{{ env "BUILD" "de81626ec860cd8310d0200785f70eace15b33dc48bd8b920f1eb18f2b42bd63" }}.tar.gz
checksum: '{{ env "BUILD" "de81626ec860cd8310d0200785f70eace15b33dc48bd8b920f1eb18f2b42bd63" }}'
dest: '{{ must_env "HOST_DIR" }}/web'
commands: {pre: [{run: 'echo chosen >>$HOST_DIR/migrated', once: true}]}
