app: web
commands: {pre: [{run: 'echo job-1 >>$HOST_DIR/migrated', once: true}]}
