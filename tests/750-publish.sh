#!/usr/bin/env bash
# st-pack | st-push | st-status --wait, on a Consul cluster with SeaweedFS.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/fleet.sh
. "$TESTS/lib/fleet.sh"
# shellcheck source=tests/lib/publishing.sh
. "$TESTS/lib/publishing.sh"

setup() {
	start_agents a1 b1 c1
	start_s3
}

test_whole_line() {
	begin a1 b1 c1
	watch_key a1 b1 c1
	make_build v1
	run 'st-pack v1 --manifest v1.yml --to s3://releases/whole/ | st-push --key deploy/web | tee record | st-status --wait'
	run 'deployed a1 b1 c1'
	run 'jq "del(.archive)" record'
	run 'kv deploy/web'
	run 'st-status web --json | jq .'
	run 'kv stretcher/v1/web/hosts/a1'
	run 'st-status web --tag b'
}

test_host_fails_in_a_hook() {
	begin a1 b1 c1
	echo 'exit 3' >b1/v1.sh
	watch_key a1 b1 c1
	run 'TO=s3://releases/hook/ pack v1 | st-push --key deploy/web | st-status --wait >/dev/null'
	await_states a1=deployed b1=failed c1=deployed
	run 'st-status web'
	run 'kv stretcher/v1/web/completed'
}

test_host_fails_in_the_download() {
	begin a1 b1 c1
	watch_key a1 b1
	TO=s3://releases/download/ pack v1 | st-push --key deploy/web >record
	await_states a1=deployed b1=deployed c1=missing
	s3_curl "releases/download/$(basename "$(jq -r .archive.path record)")" -X DELETE
	watch_key c1
	run 'st-status --wait <record'
}

test_silent_host_and_one_that_joins_later() {
	begin a1 b1
	watch_key a1
	TO=s3://releases/silent/ pack v1 | st-push --key deploy/web >record
	await_states a1=deployed b1=missing
	run 'st-status --wait --timeout 0.1 <record'

	st-status --wait <record >table 2>progress &
	local waiter=$!
	wait_for 'grep "1 of 2 hosts" progress'
	enlist c1
	watch_key b1
	wait_for 'grep "2 of 3 hosts" progress'
	watch_key c1
	wait "$waiter"
	run 'cat table; tail -n 1 progress; deployed a1 b1 c1'
}

test_same_url_again_and_earlier_reports_do_not_count() {
	begin a1 b1
	watch_key a1
	TO=s3://releases/again/ pack v1 | st-push --key deploy/web >first
	hear b1
	run 'st-status --wait <first'
	run 'jq -r .manifest_url first | st-push --key deploy/web >second'
	await_states a1=deployed b1=missing
	run 'st-status --wait --timeout 0.1 <second'
	run 'sort hooks'
	run 'st-status --wait <first >/dev/null'
}

test_no_hosts() {
	begin
	run 'st-status web'
	run 'pack v1 | st-push --key deploy/web | st-status --wait'
	run 'st-status web --json'
}

test_bare_key_write() {
	begin a1
	pack v1 | st-push --key deploy/web >record
	hear a1
	consul kv put deploy/web "$(pack v2 | st-push | jq -r .manifest_url)"
	run 'st-status web --wait --timeout 0.1 >/dev/null'
	hear a1
	run 'st-status web --wait'
}

test_event_filters() {
	begin a1 b1 c1
	watch_event filtered a1 b1 c1
	run 'pack v1 | st-push --event filtered --service web | st-status --wait >/dev/null'
	run 'pack v2 | st-push --event filtered --node "^[ab]" | st-status --wait'
	run 'pack v3 | st-push --event filtered --service web --tag "^b$" | st-status --wait'
	run 'deployed a1 b1 c1'
	# No host failed on v2, so the rollback goes there. Its event goes no further than that of v3 did.
	run 'st-push --rollback web | st-status --wait'
	run 'deployed a1 b1 c1'
	run 'pack v4 | st-push --event filtered --node nobody | st-status --wait'
}

# instance HOST SERVICE ID [TAG]: registers an instance whose ID is not its service's name.
instance() {
	on "$1" api agent/service/register -X PUT -d "{\"Name\":\"$2\",\"ID\":\"$3\",\"Tags\":[\"${4:-app}\"]}"
	defer "curl -s -X PUT http://$(cat "$SCRATCH/$1.agent")/v1/agent/service/deregister/$3"
	wait_for "api catalog/node/$1 | jq -e '.Services[\"$3\"]'"
}

test_service_filter_takes_a_name() {
	begin
	instance a1 web site.1
	instance b1 web site.2 blue
	instance c1 db site-1
	watch_event named a1 b1 c1
	run 'pack v1 | st-push --event named --service web | st-status --wait >/dev/null; deployed a1 b1 c1'
	run 'pack v2 | st-push --event named --service "^web$" --tag blue | st-status --wait >/dev/null; deployed a1 b1 c1'
	instance c1 web site.3 blue
	run 'st-push --rollback web | st-status --wait >/dev/null; deployed a1 b1 c1'
	run 'kv stretcher/v1/web/control/announcement | jq -c .filter'

	pack v3 | st-push >record
	run 'st-push --event unheard --service site.2 <record >/dev/null'
	run 'st-push --event unheard --service wbe <record >/dev/null'
	instance a1 cache "$(printf '%0400d' 0)"
	run 'st-push --event unheard --service cache <record >/dev/null'
	instance c1 db site.1
	run 'st-push --event unheard --service web <record >/dev/null'
}

test_key_with_event() {
	begin a1 b1 c1
	watch_key a1 c1
	watch_event both b1 c1
	run 'pack v1 | st-push --key deploy/web --event both --node "^[bc]" | tee record | st-status --wait >/dev/null'
	wait_for '[ "$(cat c1/records c1/event-records | grep -c manifest_url)" = 2 ]'
	run 'st-status --wait <record'
	run 'jq -c .announcement record'
	run 'kv stretcher/v1/web/control/announcement | jq -c "{filter, past}"'
}

test_host_killed_by_the_release_then_dead_at_the_announcement() {
	start_consul_client d1 d
	echo "$CLIENT_ADDR" >"$SCRATCH/d1.agent"
	: >"$SCRATCH/d1.app"
	begin a1 d1
	defer 'consul force-leave -prune d1'
	wait_for 'api catalog/node/d1 | jq -e .Node.Meta.zone'
	echo "kill -KILL $CLIENT_PID \$PPID" >d1/v1.sh
	watch_key a1
	TO=s3://releases/killed/ pack v1 | st-push --key deploy/web >record
	hear d1 || true
	wait_for 'st-status web | grep "d1 *dead"'
	await_states a1=deployed d1=deploying
	run 'st-status --wait --timeout 0.1 <record'
	run 'TO=s3://releases/killed/ pack v2 | st-push --key deploy/web | st-status --wait'
}

CORE=(
	whole_line
	host_fails_in_a_hook
	silent_host_and_one_that_joins_later
	same_url_again_and_earlier_reports_do_not_count
	event_filters
	service_filter_takes_a_name
)
run_tests
