#!/usr/bin/env bash
# Rollouts in a fleet where a1 and b1 run release 1.0.0, and a2 and b2 run today's.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/fleet.sh
. "$TESTS/lib/fleet.sh"
# shellcheck source=tests/lib/rollout.sh
. "$TESTS/lib/rollout.sh"
# shellcheck source=tests/lib/upgrade.sh
. "$TESTS/lib/upgrade.sh"

FOUR=(a1 a2 b1 b2)

setup() {
	need_old_release
	start_agents "${FOUR[@]}"
}

# join HOST...: starts each one's watch, with its own release of the toolkit.
join() {
	local host
	for host; do
		if [[ $host == ?1 ]]; then old watch_key "$host"; else new watch_key "$host"; fi
	done
}

complete() { st-status --wait --timeout 60 >status.log 2>&1 || cat status.log; }

# queue_up PUSHER CANARY LEADER OTHER...: announces v1. The canary stays in its pre hook until the file "go" exists.
# The first host to wait becomes the leader, and stays that until it admits itself, last.
queue_up() {
	local host
	old serve "${FOUR[@]}"
	PRE="until test -e $WORK/go; do sleep 0.1; done" build v1 'rollout: {canary: 1, bake: 200ms, max_unavailable: 2}'
	"$1" ship v1 >record
	join "$2"
	wait_for 'grep "pre v1" hooks'
	join "$3"
	wait_for "[ \"\$(leader)\" = $3 ]"
	join "${@:4}"
	for host in "${@:3}"; do until_state "$host" waiting; done
}

# rollout PUSHER CANARY LEADER OTHER...
rollout() {
	queue_up "$@"
	sample_zones a b
	run 'leader; touch go; complete <record; old complete <record; versions "${FOUR[@]}"'
	run 'lowest_zone; grep -c "pre v1" hooks'
	run 'consul kv get stretcher/v1/web/completed | jq "[.. | .release? | values] | length"'
}

test_old_push_and_old_leader() { rollout old a2 b1 a1 b2; }
test_old_push_and_new_leader() { rollout old a1 b2 a2 b1; }
test_new_push_and_old_leader() { rollout new a2 b1 a1 b2; }
test_new_push_and_new_leader() { rollout new a1 b2 a2 b1; }

test_a_hold_stands_under_an_old_leader() {
	queue_up new a2 b1 a1 b2
	st-fleet hold web b2 --reason test
	run 'leader; touch go; complete <record; versions "${FOUR[@]}"'
	run 'st-fleet unhold web b2 2>/dev/null | complete; versions "${FOUR[@]}"'
	finished 2 "${FOUR[@]}"
	run 'grep -c "pre v1" hooks'
}

test_a_bad_release_stops_at_a_canary_of_either_release() {
	local canary
	old serve "${FOUR[@]}"
	for canary in a1 a2; do
		POST='exit 1' build "bad-$canary" 'rollout: {canary: 1}' 'rollback: auto'
		ship "bad-$canary" >record
		join "$canary"
		until_state "$canary" rolled_back
		join b1 b2
		until_state b1 skipped && until_state b2 skipped
		run 'for age in old new; do $age st-status web --json | jq -r .state; done; versions "${FOUR[@]}"'
		idle "${FOUR[@]}"
		unwatch "$canary" && unwatch b1 && unwatch b2
	done
}

# 1.0.0 writes all keys and deploys both releases. Then two hosts and the build host are upgraded.
test_the_fleet_goes_back_to_a_release_of_the_old_binaries() {
	local name
	old serve "${FOUR[@]}"
	old watch_key "${FOUR[@]}"
	for name in v1 v2; do
		build "$name" 'rollout: {max_unavailable: 2}'
		old ship "$name" | old complete
	done
	idle "${FOUR[@]}"
	unwatch a2 && unwatch b2
	run 'kept <(old st-status web --json) <(st-status web --json); st-fleet log web --json | jq -r .action'
	join a2 b2
	finished 3 a2 b2
	run 'statuses a2 b2; st-fleet rollback web 2>/dev/null | complete; versions "${FOUR[@]}"'
	build v3 'rollout: {max_unavailable: 2}'
	ship v3 | complete
	run 'old st-push --rollback web 2>/dev/null | complete; versions "${FOUR[@]}"'
}

CORE=(new_push_and_old_leader old_push_and_new_leader)
run_tests
