dest: '{{ must_env "HOST_DIR" }}/site'
sync_strategy: symlink
keep: 2
rollback: auto
commands: {post: ['test ! -e $STRETCHER_RELEASE_DIR/bad']}
src: http://releases.example/321ec3cdf244e811633c9ed090a5afea703944774d625434d995d640c7d04eb9.tar.gz
checksum: 321ec3cdf244e811633c9ed090a5afea703944774d625434d995d640c7d04eb9
x-stretcher-labels: {"version": "site-3"}
