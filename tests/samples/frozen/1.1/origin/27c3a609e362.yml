dest: '{{ must_env "HOST_DIR" }}/owned'
sync_strategy: symlink
shared: [log/]
src: http://releases.example/5b42d0d5025f1bcffe88abd025a4837e497f9442ff22fe4e40b90c8202c7576e.tar.gz
checksum: 5b42d0d5025f1bcffe88abd025a4837e497f9442ff22fe4e40b90c8202c7576e
x-stretcher-labels: {"version": "owned-1"}
