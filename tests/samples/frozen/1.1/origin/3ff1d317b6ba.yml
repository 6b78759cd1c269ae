dest: '{{ must_env "HOST_DIR" }}/site'
sync_strategy: symlink
keep: 2
rollback: auto
commands: {post: ['test ! -e $STRETCHER_RELEASE_DIR/bad']}
shared: [uploads/]
src: http://releases.example/13b90f4bb6a5ae35412bbca006334c44ea028f01e213e2d6260f232956170062.tar.gz
checksum: 13b90f4bb6a5ae35412bbca006334c44ea028f01e213e2d6260f232956170062
x-stretcher-labels: {"version": "site-4"}
