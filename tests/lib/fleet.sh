# shellcheck shell=bash
# A fleet on loopback: real Consul agents, each with a little web app and a key watch.
# Source it after servers.sh. Host a1 is in zone a. Its dest, state and logs are in $WORK/a1.

# start_agents HOST...: starts a server, which runs no app, and an agent for each host. Call it from setup.
start_agents() {
	local host
	need webapp
	# shellcheck disable=SC2119 # no further agent arguments
	start_consul
	for host; do
		start_consul_client "$host" "${host:0:1}"
		echo "$CLIENT_ADDR" >"$SCRATCH/$host.agent"
		echo "$CLIENT_PID" >"$SCRATCH/$host.agent-pid"
		echo "127.0.0.1:$(free_port)" >"$SCRATCH/$host.app"
	done
	wait_for "[ \$(api 'catalog/nodes' | jq 'map(select(.Meta.zone)) | length') -gt $# ]"
}

# api PATH [CURL_ARG...]: asks the agent at $CONSUL_HTTP_ADDR.
api() { curl -fsS -H "X-Consul-Token: ${CONSUL_HTTP_TOKEN:-}" "${@:2}" "http://$CONSUL_HTTP_ADDR/v1/$1"; }

# host_env HOST: sets HOST_ENV to the variables that make a process one of that host.
host_env() {
	mkdir -p "$WORK/$1"
	HOST_ENV=("HOST=$1" "HOST_DIR=$WORK/$1" "APP_ADDR=$(cat "$SCRATCH/$1.app")" "CONSUL_HTTP_ADDR=$(cat "$SCRATCH/$1.agent")"
		"STRETCHER_STATE_DIR=$WORK/$1/state" "STRETCHER_CACHE_DIR=$WORK/$1/cache" STRETCHER_SESSION_TTL=3s STRETCHER_RSYNC_VERBOSE=)
}

# on HOST COMMAND...: runs a command or a function as that host.
on() (
	host_env "$1"
	export "${HOST_ENV[@]}"
	"${@:2}"
)

# register HOST [SERVICE [TAG [INTERVAL]]]: makes the host an instance, checked by asking its app.
register() {
	local service=${2:-web}
	on "$1" api agent/service/register -X PUT -d "{\"Name\":\"$service\",\"Tags\":[\"${3:-app}\"],
		\"Check\":{\"HTTP\":\"http://$(cat "$SCRATCH/$1.app")/\",\"Interval\":\"${4:-1s}\"}}"
	defer "curl -s -X PUT -H 'X-Consul-Token: ${CONSUL_HTTP_TOKEN:-}' http://$(cat "$SCRATCH/$1.agent")/v1/agent/service/deregister/$service"
}

# watch_key HOST...: runs stretcher on each for the key deploy/web. Its log is $WORK/HOST/log.
watch_key() {
	local host
	for host; do
		host_env "$host"
		spawn "$WORK/$host/log" env "${HOST_ENV[@]}" consul watch -type key -key deploy/web "stretcher --json >>$WORK/$host/records"
		echo $! >"$WORK/$host/watch-pid"
	done
}

# unwatch HOST: ends its key watch. A process that has only just been forked can lose a signal, so this repeats it.
unwatch() { wait_for "! kill $(cat "$WORK/$1/watch-pid")"; }

# build NAME [LINE...]: makes the directory NAME, whose app says its name, and NAME.yml for
# st-pack. The hooks stop and start the app, and list themselves in $WORK/hooks.
# $PRE and $POST are further commands.
build() {
	files "$1" "version=$1"
	cat >"$1.yml" <<YAML
app: web
dest: '{{ must_env "HOST_DIR" }}/dest'
sync_strategy: symlink
commands:
  pre:
    - echo "pre $1 \$HOST" >>$WORK/hooks; $TESTS/lib/service stop \$HOST_DIR/pid
    - ${PRE:-}
  post:
    - $TESTS/lib/service restart \$HOST_DIR/pid \$APP_ADDR \$STRETCHER_RELEASE_DIR; echo "post $1 \$HOST" >>$WORK/hooks
    - ${POST:-}
$(printf '%s\n' "${@:2}")
YAML
}

# ship NAME [FLAG...]: packs, stores and announces a build, and prints the record.
ship() { st-pack "$1" --manifest "$1.yml" --to "file://$WORK/store/" | st-push --key deploy/web "${@:2}"; }

passing() { api 'health/service/web?passing' | jq length; }

# serve HOST...: gives the hosts release v0, outside any rollout, and makes them healthy instances of web.
serve() {
	local host
	api 'kv/?recurse' -X DELETE >/dev/null
	wait_for '[ "$(api health/service/web | jq length)" = 0 ]'
	build v0
	sed -i '/^app:/d' v0.yml
	st-pack v0 --manifest v0.yml --to "file://$WORK/store/" | st-push | jq -r .manifest_url >v0.url
	for host; do
		defer "$TESTS/lib/service stop $WORK/$host/pid"
		on "$host" stretcher <v0.url
		register "$host"
	done
	wait_for "[ \$(passing) = $# ]"
	: >hooks
}

# versions HOST...: prints what each host's app answers.
versions() {
	local host
	for host; do curl -s "http://$(cat "$SCRATCH/$host.app")/" || echo down; done | xargs
}

# idle HOST...: waits until none of these hosts is deploying.
idle() {
	local host
	for host; do wait_for "! compgen -G '$WORK/$host/state/locks/*'"; done
}

# unwrap: joins each line of st-status with the indented ones that continue it.
unwrap() { perl -0pe 's/\n {4}/ /g'; }
