#!/usr/bin/env bash
# Rollouts on real agents: three zones of two hosts, each with a real app.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/fleet.sh
. "$TESTS/lib/fleet.sh"
# shellcheck source=tests/lib/rollout.sh
. "$TESTS/lib/rollout.sh"

setup() { start_agents "${ALL[@]}" a3; }

test_no_zone_falls_below_its_minimum() {
	fleet_up
	# Each host stays in pre until three are there, so the limits must really let three go at once.
	PRE="until [ \$(grep -c 'pre v1' $WORK/hooks) -ge 3 ]; do sleep 0.05; done" build v1 'rollout: {max_unavailable: 100%}'
	sample_zones
	run 'ship v1 2>/dev/null | st-status --wait 2>/dev/null'
	run 'versions "${ALL[@]}"; lowest_zone; most_at_once'
}

test_a_bad_release_stops_at_the_canary_and_the_next_goes_through() {
	local rules=('rollout: {canary: 1, bake: 1s, max_unavailable: 50%, drain: 100ms}' 'rollback: auto'
		"health: {url: 'http://{{ must_env \"APP_ADDR\" }}/', interval: 50ms, timeout: 1s}")
	fleet_up
	build sick "${rules[@]}"
	build v2 "${rules[@]}"
	sample_zones
	run 'ship sick 2>/dev/null | st-status --wait 2>&1 >/dev/null | tail -n 2 | anonymous'
	finished 1
	run 'versions "${ALL[@]}"; anonymous <hooks; statuses; passing'
	: >hooks
	run 'ship v2 2>/dev/null | st-status --wait --json 2>/dev/null | jq -c "[.state, (.hosts | map(select(.canary)) | length)]"'
	run 'versions "${ALL[@]}"; head -n 3 hooks | anonymous; lowest_zone; passing'
}

test_a_canary_that_sickens_while_it_bakes_halts_the_rollout() {
	fleet_up
	build v1 'rollout: {canary: 1, bake: 5m}'
	ship v1 >record
	wait_for 'st-status web | grep "the canaries are baking"'
	"$TESTS/lib/service" stop "$(awk '{ print $3; exit }' hooks)/pid"
	run 'st-status --wait <record 2>&1 >/dev/null | tail -n 2 | anonymous; anonymous <hooks'
}

test_look_alikes_do_not_make_a_zone_safe() {
	serve a1 a2 a3 b1 b2
	register a3 web exporter
	register a3 web-metrics app
	"$TESTS/lib/service" stop a2/pid
	wait_for '[ "$(passing)" = 4 ]'
	build v1 'rollout: {tag: app, max_unavailable: 100%}'
	watch_key a1 b1 b2
	ship v1 >record
	wait_for '[ "$(st-status web --json | jq .updated)" = 2 ]'
	run 'st-status --wait --timeout 0.1 <record 2>&1 | grep -v "hosts have"'
	# The host that is down goes at once, and that frees the zone.
	watch_key a2
	run 'st-status --wait <record >/dev/null 2>&1; grep " a" hooks'
}

test_a_killed_holder_keeps_its_slot() {
	fleet_up
	PRE="mkdir $WORK/once 2>/dev/null || exit 0; kill -KILL \$PPID" build v1 'rollout: {max_failures: 1, drain: 0s}'
	ship v1 >record
	wait_for 'st-status web | grep lost'
	wait_for '[ "$(st-status web | grep -c "taken by")" = 5 ]'
	run 'st-status --wait --timeout 0.1 <record 2>&1 | unwrap | grep -E "^(blocked|hint)|lost" | grep -v "timed out" | anonymous; anonymous <hooks'
	# It is still drained, so it goes first, and the drain that the dead run set is lifted.
	run 'st-push --resume web 2>/dev/null | st-status --wait >/dev/null 2>&1; versions "${ALL[@]}"; passing; most_at_once'
}

test_a_killed_holder_is_a_failure() {
	fleet_up
	PRE='kill -KILL $PPID' build v1 'rollout: {}'
	run 'ship v1 2>/dev/null | st-status --wait 2>&1 >/dev/null | tail -n 2 | anonymous; anonymous <hooks'
}

test_a_wholly_failing_fleet_can_be_fixed() {
	local host
	fleet_up
	for host in "${ALL[@]}"; do "$TESTS/lib/service" stop "$host/pid"; done
	wait_for '[ "$(passing)" = 0 ]'
	build v1 'rollout: {canary: 1, min_healthy_per_zone: 1}'
	run 'ship v1 2>/dev/null | st-status --wait >/dev/null 2>&1; versions "${ALL[@]}"; head -n 2 hooks | anonymous'
}

test_a_pass_from_before_the_restart_does_not_count() {
	serve a1 a2
	register a1 web app 4s
	register a2 web app 4s
	wait_for '[ "$(passing)" = 2 ]'
	watch_key a1 a2
	build sick 'rollout: {}' 'health: {command: "true", timeout: 1s}'
	run 'ship sick 2>/dev/null | st-status --wait --json 2>/dev/null | jq -r ".hosts[].detail // empty" | grep check; anonymous <hooks'
}

# checked_by JSON: a1 and a2 serve, with this check each, and the next release's app is dead.
checked_by() {
	local host
	serve a1 a2
	for host in a1 a2; do
		on $host api agent/service/register -X PUT -d "{\"Name\":\"web\",\"Check\":{\"Status\":\"passing\",${1/APP/$(cat "$SCRATCH/$host.app")}}}"
	done
	watch_key a1 a2
	POST="$TESTS/lib/service stop \$HOST_DIR/pid" build v1 'rollout: {}' 'health: {command: "true", timeout: 1s}'
}

test_a_failure_below_its_threshold_is_no_pass() {
	checked_by '"TCP":"APP","Interval":"1s","FailuresBeforeCritical":1000'
	run 'ship v1 2>/dev/null | st-status --wait 2>&1 >/dev/null | tail -n 2 | anonymous; anonymous <hooks'
}

test_a_ttl_check_needs_a_new_heartbeat() {
	checked_by '"TTL":"10m"'
	ship v1
	wait_for 'grep "checks to pass" a?/log'
	run 'st-status web --json | jq -c "[.hosts[].state] | sort"'
	run 'wait_for "for h in a1 a2; do on \$h api agent/check/pass/service:web -X PUT; done; st-status web --wait --timeout 0.1"'
}

test_an_instance_that_vanishes_after_its_turn_is_still_expected() {
	fleet_up a1 a2
	build v1 'rollout: {}'
	ship v1 | st-status --wait
	on a2 api agent/service/deregister/web -X PUT
	wait_for '[ "$(passing)" = 1 ]'
	run 'st-status web --wait --timeout 0.1 2>&1 | grep -w a2'
}

test_the_maintenance_of_others_stays() {
	serve a1 a2
	on a1 api 'agent/service/maintenance/web?enable=true&reason=disk' -X PUT
	wait_for '[ "$(passing)" = 1 ]'
	watch_key a1
	build v1 'rollout: {drain: 0s}'
	ship v1
	finished 1 a1
	run 'statuses a1; on a1 api agent/checks | jq -r ".[].Notes | select(. != \"\")"'
}

test_a_host_left_broken_stays_drained() {
	serve a1 a2
	watch_key a1
	build v1 'rollout: {drain: 0s}'
	POST='exit 1' build v2 'rollout: {drain: 0s}'
	ship v1
	finished 1 a1
	ship v2
	finished 2 a1
	run 'tail -n 3 a1/log; versions a1; passing'
	PRE='exit 1' build v3 'rollout: {drain: 0s}' 'health: {command: "true", timeout: 1s}'
	sed -i '/service stop/d' v3.yml
	ship v3
	finished 3 a1
	run 'tail -n 2 a1/log; passing'
	run 'on a1 eval "st-history a1/dest --previous | st-apply" >/dev/null 2>&1; wait_for "[ \$(passing) = 2 ]"; versions a1'
}

CORE=(
	no_zone_falls_below_its_minimum
	a_bad_release_stops_at_the_canary_and_the_next_goes_through
	a_killed_holder_keeps_its_slot
	a_pass_from_before_the_restart_does_not_count
)
run_tests
