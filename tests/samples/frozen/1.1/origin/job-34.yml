app: web
commands: {pre: [{run: 'echo job-34 >>$HOST_DIR/migrated', once: true}]}
