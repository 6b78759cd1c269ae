# shellcheck shell=bash
# Hosts that run no app, for the tests of st-push and st-status. Source it after fleet.sh.

export STRETCHER_BY=ana # or the transcripts would name whoever runs the tests

# begin HOST...: empties the key-value store, and makes these hosts the instances of web.
begin() {
	scrub '^! st-status: \d+ of \d+ hosts have release.*\n' '' # how much progress is seen varies
	api 'kv/?recurse' -X DELETE >/dev/null
	wait_for '[ "$(api health/service/web | jq length)" = 0 ]'
	enlist "$@"
}

# enlist HOST...: makes each an instance of web, with no check, tagged with its zone.
enlist() {
	local host
	for host; do
		on "$host" api agent/service/register -X PUT -d "{\"Name\":\"web\",\"Tags\":[\"${host:0:1}\"]}"
		defer "curl -s -X PUT -H 'X-Consul-Token: ${CONSUL_HTTP_TOKEN:-}' http://$(cat "$SCRATCH/$host.agent")/v1/agent/service/deregister/web"
		wait_for "api health/service/web?passing | grep '\"Node\":\"$host\"'"
	done
}

# make_build NAME [LINE...]: makes the directory NAME and NAME.yml. The post hook lists
# itself in $WORK/hooks, and then runs the host's file NAME.sh, if it has one.
make_build() {
	files "$1" "version=$1"
	cat >"$1.yml" <<YAML
app: web
dest: '{{ must_env "HOST_DIR" }}/dest'
commands:
  post:
    - echo "$1 \$HOST" >>$WORK/hooks; if [ -e \$HOST_DIR/$1.sh ]; then . \$HOST_DIR/$1.sh; fi
$(printf '%s\n' "${@:2}")
YAML
}

# pack NAME [LINE...]: prints st-pack's record of a new build, which is to be stored at $TO.
pack() {
	make_build "$@"
	st-pack "$1" --manifest "$1.yml" --to "${TO:-file://$WORK/store/}" 2>>"$WORK/pack.log"
}

# watch_event NAME HOST...: runs stretcher on each for this event.
watch_event() {
	local host
	for host in "${@:2}"; do
		host_env "$host"
		spawn "$WORK/$host/event-log" env "${HOST_ENV[@]}" consul watch -type event -name "$1" "stretcher --json >>$WORK/$host/event-records"
		wait_for "[ -s $WORK/$host/event-records ]"
	done
}

# hear HOST [FLAG...]: gives stretcher on this host the key deploy/web once, as its watch would.
hear() { on "$1" api kv/deploy/web | on "$1" stretcher "${@:2}"; }

# states: prints each host's state.
states() { st-status web --json | jq -r '[.hosts[] | "\(.host)=\(.state)"] | join(" ")'; }

await_states() { wait_for "[ \"\$(states)\" = '$*' ]"; }

# deployed HOST...: prints the version in each host's dest.
deployed() {
	local host
	for host; do cat "$WORK/$host/dest/version" 2>/dev/null || echo none; done | xargs
}

kv() { api "kv/$1?raw" | awk 1; }
