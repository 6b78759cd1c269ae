src: s3://releases/web.tar.gz
checksum: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
dest: /srv/web
dest_mode: 0750
excludes: ["*.pid", /log/]
exclude_from: .excludes
sync_strategy: STRATEGY
env: {ROLE: web}
app: web
rollout:
  service: site
  tag: blue
  zone_key: rack
  max_unavailable: 25%
  min_healthy_per_zone: 2
  canary: 3
  bake: 4m
  max_failures: 5
  drain: 6s
  timeout: 7m
keep: 8
shared: [uploads/, config.yml]
rollback: auto
health:
  url: http://127.0.0.1:1/health
  command: bin/check
  interval: 2s
  timeout: 9s
  stable: 3s
commands:
  pre: [bin/stop]
  post: [bin/start, bin/warm]
  success: [bin/cheer]
  failure: [bin/page]
  rollback: [bin/undo]
  env: {LANG: C}
  timeout: 10m
