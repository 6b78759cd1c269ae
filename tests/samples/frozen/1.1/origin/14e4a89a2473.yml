dest: '{{ must_env "HOST_DIR" }}/web'
app: web
excludes: [/uploads/]
rollout: {canary: [1, 2], bake: manual, min_healthy_per_zone: 0}
commands: {pre: [{run: 'echo web-5 >>$HOST_DIR/migrated', name: migrate, once: true, irreversible: true}], post: ['while test -e $HOST_DIR/slow; do sleep 0.1; done']}
src: http://releases.example/3ab9f32c85af4c1a77a076c3433c2e86c447890997a81e60c96e05218c4572b3.tar.gz
checksum: 3ab9f32c85af4c1a77a076c3433c2e86c447890997a81e60c96e05218c4572b3
x-stretcher-labels: {"version": "web-5"}
