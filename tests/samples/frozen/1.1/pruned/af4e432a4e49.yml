dest: '{{ must_env "HOST_DIR" }}/app'
src: http://releases.example/d520dbf3d019a52c0910338f675aa0e97e604709ed4ae408a8c6fc88703d9773.tar.gz
checksum: d520dbf3d019a52c0910338f675aa0e97e604709ed4ae408a8c6fc88703d9773
