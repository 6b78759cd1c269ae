dest: '{{ must_env "HOST_DIR" }}/maps'
dest_mode: 0755
sync_strategy: symlink
commands: {post: [{run: 'echo $(id -un) $(basename $PWD) $STRETCHER_LABEL_VERSION', name: greet, dir: bin, user: daemon, timeout: 1m}]}
src: http://releases.example/d712ed5140a2f451da1270f292e37c275cce05c816f4cde8f0673e8185de47e5.tar.gz
checksum: d712ed5140a2f451da1270f292e37c275cce05c816f4cde8f0673e8185de47e5
x-stretcher-labels: {"version": "maps-1"}
