#!/usr/bin/env bash
# Starts six hosts in three zones on loopback, and cleans up after them. It ships a release with a migration and
# an approval, then a bad one, and goes back.
# It needs consul, curl, jq and the test app webapp on PATH; make demo-fleet sees to that.
set -eu
service=$(cd "$(dirname "$0")/../tests/lib" && pwd)/service
work=$(mktemp -d)
hosts=(a1 a2 b1 b2 c1 c2) apps=() pids=() port=$((10000 + RANDOM % 9000))
cd "$work"
unset "${!CONSUL_@}"
export CHECKPOINT_DISABLE=1 STRETCHER_CACHE_DIR=$work/cache

clean_up() {
	exec 2>/dev/null
	kill -KILL "${pids[@]}" || true
	wait
	for host in "${hosts[@]}"; do "$service" stop "$work/$host/pid"; done
	rm -rf "$work"
}
trap clean_up EXIT

say() { printf '\n== %s\n' "$*"; }

next_port() { while port=$((port + 1)) && (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do :; done; }

await() {
	for _ in {1..600}; do
		if "$@" >/dev/null 2>&1; then return; fi
		sleep 0.1
	done
	echo "gave up waiting for: $*" >&2
	exit 1
}

holds() { curl -fs "http://$CONSUL_HTTP_ADDR/v1/health/service/web" | jq -e "$1"; }

# agent NAME ARG...: starts one, and sets $address to its HTTP address.
agent() {
	mkdir "$1"
	next_port && address=127.0.0.1:$port
	consul agent -node="$1" -data-dir="$1/consul" -bind=127.0.0.1 -client=127.0.0.1 -http-port="$port" -dns-port=-1 -serf-wan-port=-1 \
		-hcl='disable_update_check=true' -hcl='disable_host_node_id=true' "${@:2}" >"$1/consul.log" 2>&1 &
	pids+=($!)
	await sh -c "curl -fs http://$address/v1/status/leader | grep 127"
}

# ship VERSION [FLAG...]: the line that a CI job would run. The flags are st-status's.
ship() {
	echo "$1" >build/version
	st-pack build --manifest deploy.yml --to "file://$work/store/" | st-push --key deploy/web --by ci |
		st-status --wait "${@:2}"
}

answers() {
	say "What the six apps answer"
	for app in "${apps[@]}"; do curl -s "http://$app/" || echo down; done | xargs
}

say "Starting a Consul server and six hosts"
next_port && gossip=$port && next_port
agent server -server -bootstrap-expect=1 -serf-lan-port="$gossip" -server-port="$port" -hcl='performance{raft_multiplier=1}'
export CONSUL_HTTP_ADDR=$address
for host in "${hosts[@]}"; do
	next_port && app=127.0.0.1:$port && apps+=("$app") && next_port
	agent "$host" -serf-lan-port="$port" -retry-join="127.0.0.1:$gossip" -node-meta="zone:${host:0:1}" \
		-hcl="service{name=\"web\" check{http=\"http://$app/\" interval=\"1s\"}}"
	HOST_DIR=$work/$host APP=$app CONSUL_HTTP_ADDR=$address STRETCHER_STATE_DIR=$work/$host/state \
		consul watch -type key -key deploy/web stretcher >"$host/deploy.log" 2>&1 &
	pids+=($!)
done
await holds 'map(.Node.Meta.zone // empty) | length == 6'

mkdir build
cat >deploy.yml <<YAML
app: web
dest: '{{ must_env "HOST_DIR" }}/web'
sync_strategy: symlink
commands:
  post: ['"$service" restart "\$HOST_DIR/pid" "\$APP" "\$STRETCHER_RELEASE_DIR"']
health: {url: 'http://{{ must_env "APP" }}/', interval: 200ms, timeout: 2s}
rollback: auto
rollout: {canary: 1, bake: 1s, max_unavailable: 50%, drain: 200ms}
YAML

say "The first release: nothing is serving yet, so all follow the canary at once"
ship v1
first=$(st-status web --json | jq -r .release)
say "A release with a migration: the canary runs it, and the others wait for an approval"
cp deploy.yml plain.yml
sed -e 's/bake: 1s/bake: manual/' -e "s|^commands:|&\n  pre: [{run: 'echo \\\$HOST_DIR >>$work/migrated', name: migrate, once: true}]|" \
	plain.yml >deploy.yml
ship v2 --until paused
answers
say "The approval: then one host of each zone at a time"
st-fleet approve web --by operator | st-status --wait
answers
say "The migration ran on $(xargs -n 1 basename <migrated | xargs)"
cp plain.yml deploy.yml
say "A bad release: it stops at the canary, which rolls back"
if ship sick; then exit 1; fi
await sh -c "st-status web --json | jq -e '[.hosts[] | select(.slot or .state == \"waiting\" or .health != \"healthy\")] == []'"
answers
say "The whole fleet goes back to the first release"
st-fleet rollback web --to "$first" --by operator | st-status --wait
answers
say "Who did what"
st-fleet log web
