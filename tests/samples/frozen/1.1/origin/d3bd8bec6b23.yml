dest: '{{ must_env "HOST_DIR" }}/site'
sync_strategy: symlink
keep: 2
rollback: auto
commands: {post: ['test ! -e $STRETCHER_RELEASE_DIR/bad']}
src: http://releases.example/0f45a70a4d5d15fc89c3fdca4d2896c6eaae91f3f3683dbbbec87fc1745a077e.tar.gz
checksum: 0f45a70a4d5d15fc89c3fdca4d2896c6eaae91f3f3683dbbbec87fc1745a077e
x-stretcher-labels: {"version": "site-2"}
