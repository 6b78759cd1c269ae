dest: '{{ must_env "HOST_DIR" }}/web'
app: web
excludes: [/uploads/]
commands: {post: ['kill -9 $PPID']}
src: http://releases.example/d9ab4ecf757fcabf4fe4709aef05ea031fb163a4eb2dcd482fe4e0dabd2f184b.tar.gz
checksum: d9ab4ecf757fcabf4fe4709aef05ea031fb163a4eb2dcd482fe4e0dabd2f184b
x-stretcher-labels: {"version": "web-6"}
