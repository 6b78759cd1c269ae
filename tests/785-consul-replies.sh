#!/usr/bin/env bash
# What newer versions of Consul reply, through a proxy in front of a real agent; and replies that cannot be trusted.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/fleet.sh
. "$TESTS/lib/fleet.sh"
# shellcheck source=tests/lib/publishing.sh
. "$TESTS/lib/publishing.sh"

# The server is the only host, s1, and reaches its agent through the proxy.
setup() {
	need newerconsul webapp
	# shellcheck disable=SC2119 # no further agent arguments
	start_consul
	NEWER=127.0.0.1:$(free_port)
	spawn proxy.log newerconsul "$NEWER" "$CONSUL_HTTP_ADDR" 1s
	echo "$NEWER" >s1.agent
	echo "127.0.0.1:$(free_port)" >s1.app
	wait_for "curl -fs http://$NEWER/v1/catalog/nodes | jq -e '.[0].Meta.zone'"
}

# A stopped process still accepts connections, so the check hangs for Consul's default of 10 s.
test_a_hanging_endpoint_does_not_pass_on_its_old_result() {
	begin
	files old version=old
	spawn app.log webapp "$(<"$SCRATCH/s1.app")" old
	mkdir s1
	echo "kill -STOP $!" >s1/v1.sh
	register s1
	wait_for '[ "$(passing)" = 1 ]'
	pack v1 'rollout: {min_healthy_per_zone: 0}' 'health: {command: "true", timeout: 1s}' | st-push --key deploy/web
	run 'hear s1 --json 2>/dev/null | jq -r ".status, .error.message"'
}

test_the_agent_decides_whether_a_payload_fits() {
	local store
	begin s1
	pack v1 | st-push
	store=file://$WORK/store/
	url=$store$(printf '%*s' $((300 - ${#store} - 10)) '' | tr ' ' /)latest.yml
	longer=${url/latest//latest}
	export url longer NEWER
	run 'echo "$longer" | CONSUL_HTTP_ADDR=$NEWER st-push --event deploy >/dev/null; consul kv get -keys stretcher/v1/web/control/'
	run 'echo "$url" | CONSUL_HTTP_ADDR=$NEWER st-push --event deploy 2>/dev/null | jq -r .status'
	run 'echo "$longer" | st-push --event deploy 2>/dev/null | jq -r .status'
}

test_another_server_on_the_port() {
	begin
	pack v1 'rollout: {timeout: 0.1s}' | st-push >record
	files page 'version=<html>Welcome</html>'
	export CONSUL_HTTP_ADDR
	CONSUL_HTTP_ADDR=127.0.0.1:$(free_port)
	spawn page.log webapp "$CONSUL_HTTP_ADDR" page
	wait_for "curl -fs http://$CONSUL_HTTP_ADDR/"
	run 'st-status web'
	run 'jq -r .manifest_url record | HOST_DIR=$WORK/s1 stretcher 2>&1 | tail -n 2; test -e s1/dest/version'
}

test_control_characters_in_names() {
	begin
	api catalog/register -X PUT -d '{"Node": "n\u001b[2J\nst-status: forged", "Address": "127.0.0.1",
		"NodeMeta": {"zone": "z\u009b\u202e"}, "Service": {"Service": "web"}}'
	pack v1 | st-push --key deploy/web
	run 'st-status web'
	run 'st-status web --wait --timeout 0.1s 2>&1 >/dev/null | tail -n 2'
	api catalog/deregister -X PUT -d '{"Node": "n\u001b[2J\nst-status: forged"}'
}

run_tests
