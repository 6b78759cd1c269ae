#!/usr/bin/env bash
# Halting, resuming and superseding rollouts, and what Consul's own trouble does to them.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/fleet.sh
. "$TESTS/lib/fleet.sh"
# shellcheck source=tests/lib/rollout.sh
. "$TESTS/lib/rollout.sh"

setup() {
	start_agents a1 a2 b1 b2
	disown "$CONSUL_PID" # one test kills it, which is no news
}

# held NAME [LINE...]: a build whose pre hook waits for the file "go".
held() { PRE="until [ -e $WORK/go ]; do sleep 0.05; done" build "$@"; }

waiters() { wait_for "[ \$(st-status web --json | jq '[.hosts[] | select(.state == \"waiting\")] | length') = $1 ]"; }

stored() { st-pack "$1" --manifest "$1.yml" --to "file://$WORK/store/" | st-push | jq -r .manifest_url; }

test_halt_and_resume() {
	fleet_up a1 a2 b1 b2
	held v1 'rollout: {}'
	ship v1
	waiters 3
	run 'st-push --halt web >/dev/null'
	touch go
	finished 1 a1 a2 b1 b2
	run 'statuses a1 a2 b1 b2; grep -c pre hooks; st-status web --wait 2>&1 >/dev/null'
	run 'st-push --resume web 2>/dev/null | st-status --wait >/dev/null 2>&1; versions a1 a2 b1 b2; grep -c pre hooks'
}

test_a_newer_announcement_supersedes_and_the_limits_hold_across_both() {
	fleet_up a1 a2 b1 b2
	held v1 'rollout: {}'
	build v2 'rollout: {}'
	ship v1 >first
	waiters 3
	ship v2 >second
	waiters 3
	run 'statuses a1 a2 b1 b2; anonymous <hooks; st-status --wait <first 2>&1 >/dev/null'
	touch go
	run 'st-status --wait <second >/dev/null 2>&1; versions a1 a2 b1 b2; most_at_once'
}

test_two_announcements_race() {
	local racer winner
	fleet_up a1 a2 b1 b2
	build v1 'rollout: {}'
	build v2 'rollout: {}'
	stored v1 >v1.url
	stored v2 >v2.url
	sample_zones a b
	st-push --key deploy/web <v1.url &
	racer=$!
	st-push --key deploy/web <v2.url
	wait $racer
	winner=$(grep -lxF "$(consul kv get deploy/web)" v?.url)
	scrub "${winner%.url}" winner
	run 'st-status web --wait >/dev/null 2>&1; versions a1 a2 b1 b2; most_at_once; lowest_zone'
}

test_bare_consul_commands() {
	local host
	fleet_up a1 a2
	for host in a1 a2; do
		host_env $host
		spawn $host/event-log env "${HOST_ENV[@]}" consul watch -type event -name bare stretcher
	done
	build v1 'rollout: {}'
	build v2 'rollout: {}'
	consul kv put deploy/web "$(stored v1)"
	run 'st-status web --wait >/dev/null 2>&1; versions a1 a2'
	consul event -name bare "$(stored v2)"
	wait_for 'grep v2 hooks'
	run 'st-status web --wait >/dev/null 2>&1; versions a1 a2; most_at_once'
}

test_an_empty_host_takes_the_last_completed_release() {
	fleet_up a1 a2
	build v1 'rollout: {}'
	POST='exit 1' build v2 'rollout: {}'
	ship v1 | st-status --wait
	ship v2 | st-status --wait && fail "the rollout was not halted"
	defer "$TESTS/lib/service stop $WORK/b1/pid"
	watch_key b1
	finished 1 b1
	run 'grep -E "halted|slot" b1/log; jq -c "[.status, .release, .instead_of]" b1/records | tail -n 1; cat b1/dest/current/version'
}

test_a_host_that_is_no_instance_yet_needs_no_slot() {
	serve
	build v1 'rollout: {}'
	run 'ship v1 2>&1 >/dev/null | grep -v st-pack'
	ship v1 --allow-empty
	defer "$TESTS/lib/service stop $WORK/a1/pid"
	watch_key a1
	finished 1 a1
	run 'grep "no slot" a1/log; statuses a1'
}

test_a_zone_with_a_single_host() {
	fleet_up a1 a2 b1
	build v1 'rollout: {min_healthy_per_zone: 1}'
	run 'ship v1 2>&1 >/dev/null | grep -v st-pack'
	build v1 'rollout: {zone_key: rack, min_healthy_per_zone: 2}'
	build v2 'rollout: {}'
	run 'ship v2 2>log | st-status --wait >/dev/null 2>&1; grep -h warning log b1/log; versions a1 a2 b1'
	run 'ship v1 2>&1 | grep warning'
}

test_no_progress_halts() {
	fleet_up a1 a2 b1 b2
	unwatch a2
	"$TESTS/lib/service" stop a2/pid
	wait_for '[ "$(passing)" = 3 ]'
	build v1 'rollout: {timeout: 2s}'
	ship v1
	finished 1 a1 b1 b2
	run 'statuses a1 b1 b2; tail -n 3 b1/log; cat hooks'
}

test_going_back_by_hand_does_not_wait_for_a_waiter() {
	fleet_up a1 a2
	build v1 'rollout: {}'
	ship v1 | st-status --wait
	build v2 'rollout: {}'
	ship v2 | st-status --wait
	unwatch a2
	"$TESTS/lib/service" stop a2/pid
	wait_for '[ "$(passing)" = 1 ]'
	build v3 'rollout: {}'
	ship v3
	waiters 1
	run 'on a1 eval "st-history a1/dest --previous | st-apply" 2>/dev/null | jq -r .status; cat a1/dest/current/version'
	finished 3 a1
	run 'grep superseded a1/log'
}

test_without_consul_nothing_is_deployed() {
	serve a1
	build v1 'rollout: {timeout: 1s}'
	stored v1 >url
	run 'on a1 env CONSUL_HTTP_ADDR=127.0.0.1:1 stretcher <url 2>&1 | grep -v "^st-[fv]"; cat hooks'
}

test_a_key_and_an_event_together_give_each_host_one_turn() {
	local host
	fleet_up a1 a2
	for host in a1 a2; do
		host_env $host
		spawn $host/event-log env "${HOST_ENV[@]}" consul watch -type event -name both "stretcher --json >>$WORK/$host/records"
	done
	POST='exit 1' build v1 'rollout: {canary: 1, max_failures: 1}'
	ship v1 --event both
	finished 2 a1 a2
	run 'statuses a1 a2; grep -c pre hooks; st-status web --json | jq -r .state'
}

test_a_signal_while_draining_lifts_the_drain() {
	fleet_up a1 a2
	unwatch a2
	build v1 'rollout: {drain: 10m}'
	ship v1
	wait_for '[ "$(passing)" = 1 ]'
	kill -TERM "$(jq -s 'map(.pid)[0]' a1/state/locks/*)"
	finished 1 a1
	run 'passing; cat hooks; st-status web --json | jq -r .state'
}

test_an_empty_host_that_is_halted_midway_fails() {
	fleet_up a1 a2
	POST='exit 1' build v1 'rollout: {}'
	ship v1 | st-status --wait && fail "the rollout was not halted"
	run 'consul kv get deploy/web | on b1 eval "st-fetch | st-verify | st-apply" 2>&1 >/dev/null | tail -n 3 | anonymous'
}

# Last, since the restarted server ends with this test.
test_the_server_restarts_in_the_midst() {
	local command
	fleet_up a1 a2 b1 b2
	held v1 'rollout: {}'
	ship v1 >record
	waiters 3
	wait_for 'grep pre hooks'
	mapfile -d '' command <"/proc/$CONSUL_PID/cmdline"
	kill -KILL "$CONSUL_PID"
	touch go
	wait_for 'grep post hooks'
	spawn server-log "${command[@]}"
	wait_for 'st-status web'
	run 'st-status --wait <record >status 2>&1 || cat status; versions a1 a2 b1 b2; most_at_once'
}

CORE=(
	halt_and_resume
	a_newer_announcement_supersedes_and_the_limits_hold_across_both
	bare_consul_commands
	without_consul_nothing_is_deployed
)
run_tests
