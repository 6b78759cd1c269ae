#!/usr/bin/env bash
# What hosts do at a gate: waves, a manual bake, a pause and a hold.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/fleet.sh
. "$TESTS/lib/fleet.sh"
# shellcheck source=tests/lib/rollout.sh
. "$TESTS/lib/rollout.sh"

FOUR=(a1 a2 b1 b2)

setup() { start_agents "${FOUR[@]}"; }

# until_status FILTER: waits until a jq filter holds for st-status's JSON.
until_status() { wait_for "st-status web --json | jq -e '$1'"; }

in_state() { until_status "[.hosts[] | select(.state == \"$1\")] | length == $2"; }

at_gate() { st-status --wait --until paused >/dev/null 2>&1; }

complete() { st-status --wait >/dev/null 2>&1; }

tally() { versions "${FOUR[@]}" | xargs -n 1 | sort | uniq -c | xargs; }

stored() { st-pack "$1" --manifest "$1.yml" --to "file://$WORK/store/" | st-push | jq -r .manifest_url; }

test_each_wave_waits_for_its_approval() {
	fleet_up "${FOUR[@]}"
	# 25% of four hosts adds none to the first wave, so that wave is passed over. The timeout never counts at a gate.
	build v1 'rollout: {canary: [1, 25%, 75%], bake: manual, max_unavailable: 2, timeout: 6s}'
	run 'ship v1 2>/dev/null | at_gate; sleep 7; tally'
	run 'st-fleet approve web 2>/dev/null | at_gate; tally'
	run 'st-fleet approve web 2>/dev/null | complete; tally; most_at_once'
}

test_timed_waves_bake_after_each() {
	fleet_up "${FOUR[@]}"
	build v1 'rollout: {canary: [1, 2], bake: 1h, max_unavailable: 2}'
	ship v1
	until_status '[.hosts[] | select(.state == "waiting")] | length == 3'
	wait_for 'consul kv get stretcher/v1/web/control/announcement | jq -e .bake_start'
	run 'tally; st-fleet approve web >/dev/null 2>&1'
	wait_for 'consul kv get stretcher/v1/web/control/announcement | jq -e ".wave == 1 and .bake_start"'
	run 'tally; st-fleet approve web 2>/dev/null | complete; tally'
}

test_a_url_put_in_the_key_replaces_a_release_that_waits() {
	fleet_up "${FOUR[@]}"
	build v1
	build v2 'rollout: {canary: 1, bake: manual, max_unavailable: 2}'
	build v3
	ship v1 --paused | at_gate
	consul kv put deploy/web "$(stored v2)"
	wait_for 'grep "post v2" hooks'
	run 'at_gate web; tally'
	consul kv put deploy/web "$(stored v3)"
	wait_for 'grep "post v3" hooks'
	run 'complete web; tally; ! grep "pre v1" hooks'
}

test_a_failure_after_the_approval_is_not_tried_twice() {
	fleet_up a1
	POST='exit 3' build v1
	ship v1 --paused | at_gate
	run 'st-fleet approve web 2>/dev/null | complete'
	finished 2 a1
	run 'jq -r "select(.manifest_url) | .status + \" \" + (.reason // .error.message)" a1/records; cat hooks'
}

# An approval writes the key again. A slow host may get to that only after the next announcement.
test_the_key_of_an_approval_deploys_nothing_when_it_comes_late() {
	serve a1
	build v1
	build v2
	ship v1 --paused
	on a1 api kv/deploy/web >paused.json
	st-fleet approve web
	on a1 api kv/deploy/web >approved.json
	on a1 stretcher <paused.json
	ship v2 --paused
	run 'on a1 stretcher --json <approved.json 2>/dev/null | jq -r .status; cat hooks'
}

test_a_paused_trigger_deploys_nothing_without_an_approval() {
	serve a1
	build v1
	stored v1 >v1.url
	sed -i '/^app:/d' v1.yml
	stored v1 >no-app.url
	run 'sed "s/^/paused /" v1.url | on a1 stretcher 2>&1 | grep -A 1 "marked as paused"'
	run 'sed "s/^/paused /" no-app.url | on a1 stretcher 2>&1 | grep -A 1 "marked as paused"'
	run 'sed "s/^/paused /" v1.url | on a1 env CONSUL_HTTP_ADDR=127.0.0.1:1 stretcher --json 2>/dev/null | jq -r .status'
	run 'versions a1; cat hooks'
}

test_a_new_host_takes_the_proven_release_during_a_pause() {
	fleet_up a1
	build v1
	build v2
	ship v1 | complete
	ship v2 --paused | at_gate
	defer "$TESTS/lib/service stop $WORK/b1/pid"
	watch_key b1
	wait_for 'grep "waiting for an approval" b1/log'
	register b1
	run 'versions a1 b1; st-fleet approve web 2>/dev/null | complete'
	wait_for 'grep "post v2 b1" hooks'
	run 'complete web; versions a1 b1'
}

test_a_hold_takes_a_waiting_host_out_of_the_queue() {
	local host
	fleet_up "${FOUR[@]}"
	build v1 'rollout: {canary: 1, bake: manual, max_unavailable: 2}'
	ship v1 | at_gate
	host=$(st-status web --json | jq -r 'first(.hosts[] | select(.state == "waiting")).host')
	scrub "\\b$host\\b" HOST
	st-fleet hold web "$host" --reason 'heap dump' --by operator
	finished 1 "$host"
	run "jq -r .reason $host/records | tail -n 1; st-fleet approve web 2>/dev/null | complete; tally"
	run "consul kv get deploy/web | on $host stretcher --force --json 2>/dev/null | jq -r .status; versions $host"
	run "st-fleet unhold web $host 2>/dev/null | complete; tally; grep -c pre hooks"
}

test_holding_the_rest_passes_no_gate() {
	local rest
	fleet_up a1 a2
	build v1 'rollout: {canary: 1, bake: manual}'
	ship v1 >record
	at_gate <record
	rest=$(st-status web --json | jq -r '.hosts[] | select(.state == "waiting").host')
	scrub "\\b$rest\\b" HOST
	st-fleet hold web "$rest" --reason test
	run 'st-status web --json | jq -r .state; st-fleet restart web >/dev/null'
	consul kv get stretcher/v1/web/control/announcement | jq '.halted = "by hand"' |
		consul kv put stretcher/v1/web/control/announcement -
	run 'st-status web --json | jq -r .state; st-fleet restart web >/dev/null'
}

test_a_record_steers_only_its_own_release() {
	fleet_up a1 a2
	build v1 'rollout: {}'
	build v2 'rollout: {canary: 1, bake: manual}'
	ship v1 >first
	complete <first
	ship v2 >second
	at_gate <second
	run 'for verb in rollback resume restart; do st-fleet $verb <first 2>&1 >/dev/null | head -n 1; done'
	st-fleet halt <second
	st-fleet resume <second | at_gate
	run 'st-fleet approve <second 2>/dev/null | complete; versions a1 a2'
}

test_a_once_hook_in_pre_sees_the_new_release_with_rsync() {
	local name
	fleet_up a1
	for name in v1 v2; do
		files $name "bin/migrate=echo migrating to $name | tee -a $WORK/ran; test $name = v1"
		chmod +x $name/bin/migrate
		printf '%s\n' 'app: web' "dest: $WORK/srv/web" \
			'commands: {report_lines: 5, pre: [{run: sh bin/migrate, dir: ., once: true}]}' >$name.yml
		run "ship $name 2>/dev/null | st-status --wait --json 2>/dev/null | jq -c '.hosts[] | {state, output}'"
	done
	idle a1
	run 'cat ran; ls -A srv'
}

CORE=(
	a_hold_takes_a_waiting_host_out_of_the_queue
	a_failure_after_the_approval_is_not_tried_twice
	the_key_of_an_approval_deploys_nothing_when_it_comes_late
)
run_tests
