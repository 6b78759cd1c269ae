dest: '{{ must_env "HOST_DIR" }}/checked'
health: {url: "https://localhost/up", insecure: true, headers: {Host: web.example}}
src: http://releases.example/c5ca97e17e35508f4f1f1772f4be1cf660b783084f55748ebaa7b40d964b06a8.tar.gz
checksum: c5ca97e17e35508f4f1f1772f4be1cf660b783084f55748ebaa7b40d964b06a8
x-stretcher-labels: {"version": "checked-1"}
