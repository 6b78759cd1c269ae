dest: '{{ must_env "HOST_DIR" }}/site'
sync_strategy: symlink
keep: 2
rollback: auto
commands: {post: ['test ! -e $STRETCHER_RELEASE_DIR/bad']}
shared: [uploads/]
src: http://releases.example/cabb5aadb8c03d9cb4e485afc5cf5656a2e4f08aebcd252449117e5262921933.tar.gz
checksum: cabb5aadb8c03d9cb4e485afc5cf5656a2e4f08aebcd252449117e5262921933
x-stretcher-labels: {"version": "site-5"}
