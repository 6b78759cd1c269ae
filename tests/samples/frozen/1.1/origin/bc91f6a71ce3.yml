dest: '{{ must_env "HOST_DIR" }}/site'
sync_strategy: symlink
keep: 2
rollback: auto
commands: {post: ['test ! -e $STRETCHER_RELEASE_DIR/bad']}
src: http://releases.example/ce4f5b3e48fefc97a5a12e8687daf267744aa9c0c73dc27fa2b05f7331947fdf.tar.gz
checksum: ce4f5b3e48fefc97a5a12e8687daf267744aa9c0c73dc27fa2b05f7331947fdf
x-stretcher-labels: {"version": "site-1"}
