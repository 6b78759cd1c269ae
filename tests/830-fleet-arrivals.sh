#!/usr/bin/env bash
# What arrives in a fleet at an awkward moment: a new host, another app, a second trigger, a new leader, a new cluster.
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
	disown "$(cat b2.agent-pid)" # one test kills it, which is no news
}

# until_go: prints a hook that waits for the file "go".
until_go() { echo "until [ -e $WORK/go ]; do sleep 0.05; done"; }

stored() { st-pack "$1" --manifest "$1.yml" --to "file://$WORK/store/" | st-push | jq -r .manifest_url; }

# states [APP]: lists each host with its state.
states() { st-status "${1:-web}" --json | jq -r '.hosts[] | "\(.host) \(.state)"'; }

waiters() { wait_for "[ \$(states ${2:-web} | grep -c waiting) = $1 ]"; }

# proven HOST...: gives the hosts release v1, which completes. It needs no rollout for that, which saves time.
proven() {
	fleet_up "$@"
	build v1
	ship v1 | st-status --wait
	wait_for "[ \$(passing) = $# ]"
	: >hooks
}

# arrives HOST: starts the watch of an empty host that is no instance yet.
arrives() {
	defer "$TESTS/lib/service stop $WORK/$1/pid"
	watch_key "$1"
}

# boot: the recipe for a boot script, which reads the key without a watch.
boot() { api kv/deploy/web | jq '.[0].Value | [{Payload: .}]' | stretcher "$@"; }

# serving HOST...: prints their versions, once each app has started. Outside a rollout nothing else waits for that.
serving() {
	wait_for "! versions $* | grep down"
	versions "$@"
}

# jobs_of HOST: lists the final records of its watch.
jobs_of() { jq -c 'select(.manifest_url) | {status, release, instead_of, again} | del(.[] | nulls)' "$1/records"; }

# announcement: prints the current one, as the hosts share it.
announcement() { consul kv get stretcher/v1/web/control/announcement; }

# lock_holder HOST: prints the process ID of its st-apply.
lock_holder() { jq -s 'map(.pid)[0]' "$1"/state/locks/*; }

test_a_host_that_joins_before_the_proof_gets_the_new_release_after_it() {
	proven a1 a2
	POST="test \$HOST = b1 || $(until_go)" build v2 'rollout: {canary: 1, bake: 1s}'
	ship v2 >record
	wait_for 'grep "post v2" hooks'
	arrives b1
	finished 1 b1
	run 'serving b1; grep warning b1/log'
	wait_for 'grep -E "waiting for the canaries|no slot is needed" b1/log'
	touch go
	run 'st-status --wait <record >/dev/null 2>&1'
	finished 2 b1
	run 'jobs_of b1; serving a1 a2 b1; grep b1 hooks'
}

test_a_host_that_joins_during_the_bake_never_runs_a_release_that_is_halted() {
	proven a1 a2
	build v2 'rollout: {canary: 1, bake: 10m}'
	ship v2
	wait_for 'st-status web | grep "canaries are baking"'
	defer "$TESTS/lib/service stop $WORK/b1/pid"
	run 'on b1 boot 2>&1 | grep -E "warning|^stretcher"; serving b1'
	watch_key b1
	wait_for 'grep -E "waiting for the canaries|no slot is needed" b1/log'
	st-push --halt web
	finished 1 b1
	run 'jobs_of b1; serving b1; grep b1 hooks'
}

test_a_host_that_joins_during_a_halt_gets_the_new_release_on_resume() {
	proven a1 a2
	POST="test -e $WORK/fixed" build v2 'rollout: {canary: 1}'
	ship v2 | st-status --wait && fail "the rollout was not halted"
	arrives b1
	finished 1 b1
	register b1
	wait_for 'api health/service/web?passing | grep b1'
	run 'serving b1; st-status web --json | jq -r ".state, (.hosts[] | select(.host == \"b1\").live)"'
	touch fixed
	run 'st-push --resume web 2>/dev/null | st-status --wait >/dev/null 2>&1; serving a1 a2 b1'
	finished 2 b1
	run 'jobs_of b1'
}

test_a_host_whose_stand_in_is_lost_still_gets_the_new_release() {
	proven a1 a2
	POST="test \$HOST = b1 || $(until_go)" build v2 'rollout: {canary: 1}'
	st-pack v2 --manifest v2.yml --to "file://$WORK/store/" >packed
	rm store/*.tar.gz
	st-push --key deploy/web <packed
	wait_for 'grep "post v2" hooks'
	arrives b1
	wait_for 'grep "waiting for the canaries" b1/log'
	touch go
	finished 2 b1
	run 'jobs_of b1; serving b1'
}

test_a_host_that_joins_during_a_rollback_needs_no_proof() {
	fleet_up a1 a2
	POST="test \$HOST = b1 || $(until_go)" build v1 'rollout: {canary: 1}'
	build v2
	touch go
	ship v1 | st-status --wait
	ship v2 | st-status --wait
	wait_for '[ "$(passing)" = 2 ]'
	rm go
	st-push --rollback web >record
	waiters 1
	arrives b1
	finished 1 b1
	run 'serving b1'
	touch go
	run 'st-status --wait <record >/dev/null 2>&1; jobs_of b1'
}

test_an_empty_host_that_is_halted_while_downloading_takes_the_proven_release() {
	proven a1 a2
	PRE=$(until_go) build v2 'rollout: {}'
	ship v2
	waiters 1
	# The new host's st-verify stands still until the halt.
	mkdir slow
	cp "$BIN/stretcher" slow/
	printf '#!/bin/sh\njob=$(cat); touch %s; %s; printf %%s "$job" | %s\n' \
		"$WORK/downloading" "$(until_go)" "$BIN/st-verify" >slow/st-verify
	chmod +x slow/st-verify
	PATH=$WORK/slow:$PATH arrives b1
	wait_for '[ -e downloading ]'
	st-push --halt web
	touch go
	finished 1 b1
	run 'jobs_of b1; serving b1; grep -E "is halted|was halted|^stretcher" b1/log'
}

test_a_new_host_gets_files_before_a_manifest_with_only_commands() {
	proven a1
	printf '%s\n' 'app: web' 'commands:' '  post:' "    - echo \"flush \$HOST\" >>$WORK/hooks" >flush.yml
	echo "file://$WORK/flush.yml" | st-push --key deploy/web | st-status --wait
	arrives b1
	finished 1 b1
	defer "$TESTS/lib/service stop $WORK/b2/pid"
	run 'on b2 boot 2>&1 | grep warning; serving a1 b1 b2; cat hooks; jobs_of b1'
}

test_a_host_with_app_refuses_other_manifests() {
	serve a1
	STRETCHER_APP=web watch_key a1
	build v1
	build other
	sed -i 's/^app: web/app: api/' other.yml
	ship v1 | st-status --wait
	consul kv put deploy/web "$(stored other)"
	finished 2 a1
	run 'tail -n 3 a1/log; serving a1; grep -c other hooks'
	run 'on a1 stretcher --app web <v0.url'
	run 'on a1 stretcher --app "web app" <v0.url'
	run 'STRETCHER_APP= stretcher <v0.url'
	run 'stretcher --app= <v0.url'
}

watch_api() {
	host_env "$1"
	spawn "$1/api-log" env "${HOST_ENV[@]}" consul watch -type key -key deploy/api stretcher
}

test_two_apps_on_one_service_take_turns() {
	serve a1 a2
	watch_key a1
	PRE=$(until_go) build v1 'rollout: {}'
	PRE=$(until_go) build api 'rollout: {service: web}'
	# It has a dest of its own, and restarts the same process.
	sed -i 's/^app: web/app: api/; s|/dest|/api|; s|$STRETCHER_RELEASE_DIR|$HOST_DIR/dest/current|' api.yml
	# This pre hook disrupts before Consul can see it: only the slot shows that the host is taken.
	sed -i 's|; [^;]*service stop.*||' v1.yml api.yml
	ship v1 >first
	wait_for 'grep "pre v1" hooks'
	stored api | st-push --key deploy/api >second
	watch_api a2
	wait_for 'grep "pre api" hooks || st-status api | grep "for app web"'
	run 'cat hooks; st-status api --json | jq -r ".hosts[1].detail"'
	watch_key a2
	watch_api a1
	touch go
	st-status --wait <first
	st-status --wait <second
	run 'most_at_once; grep -c post hooks'
}

test_a_boot_script_beside_a_watch_deploys_once() {
	proven a1
	defer "$TESTS/lib/service stop $WORK/b1/pid"
	on b1 boot
	watch_key b1
	finished 1 b1
	arrives b2
	finished 1 b2
	run 'on b2 boot --json 2>/dev/null | jq -r .reason; jq -r .reason b1/records; cat hooks'
	: >hooks
	defer "$TESTS/lib/service stop $WORK/a2/pid"
	watch_key a2
	on a2 boot
	finished 1 a2
	run 'cat hooks'
}

test_wait_ends_while_the_failed_host_still_rolls_back() {
	proven a1
	POST='exit 1' build v2 '  rollback:' "    - $(until_go)" 'rollback: auto'
	run 'ship v2 2>/dev/null | st-status --wait --timeout 20s 2>&1 >/dev/null | tail -n 1'
	run 'jobs_of a1'
	touch go
	finished 2 a1
}

test_wait_ends_at_a_tolerated_failure_when_nothing_else_moves() {
	serve a1 a2
	watch_key a1
	POST='exit 1' build v1 'rollout: {max_failures: 1}'
	run 'ship v1 2>/dev/null | st-status --wait --timeout 20s 2>&1 >/dev/null | tail -n 1; states'
}

test_a_manifest_that_does_not_load_on_one_host() {
	serve a1 a2
	COLOUR=blue watch_key a1
	watch_key a2
	build v1 "env: {COLOUR: '{{ must_env \"COLOUR\" }}'}"
	run 'COLOUR=blue ship v1 2>/dev/null | st-status --wait --timeout 20s 2>&1 >/dev/null | tail -n 1'
	finished 1 a1 a2
	run 'st-status web --json | jq -c ".hosts[] | [.host, .state, .detail]"'
}

test_halting_a_finished_rollout_is_refused() {
	fleet_up a1 a2
	build v1 'rollout: {}'
	ship v1 | st-status --wait
	run 'st-push --halt web >/dev/null'
	run 'st-status web --json | jq -r .state'
}

leader_session() { api kv/stretcher/v1/web/control/leader | jq -er '.[0].Session'; }

# hand_over AFTER: kills the leader's run so many seconds from now, and notes the time.
hand_over() {
	local session
	wait_for leader_session
	session=$(leader_session)
	sleep "$1"
	HANDED_OVER=$SECONDS
	# On a slow machine the clock may have run out already.
	kill -KILL "$(lock_holder "$(api "session/info/$session" | jq -r '.[0].Node')")" || true
	api "session/destroy/$session" -X PUT
}

# sooner_than SECONDS: a clock that had started again at the hand-over could not have run out in less.
sooner_than() { [ $((SECONDS - HANDED_OVER)) -lt "$1" ] && echo "the clock ran on" || echo "the clock started again"; }

test_a_new_leader_keeps_the_bake() {
	fleet_up a1 a2 b1
	build v1 'rollout: {canary: 1, bake: 8s}'
	ship v1
	wait_for 'st-status web | grep "canaries are baking"'
	hand_over 6
	wait_for 'announcement | jq -e .baked'
	run 'sooner_than 8'
	finished 1 a1 a2 b1
}

test_a_new_leader_keeps_the_timeout() {
	serve a1 a2 b1
	watch_key a1 a2
	"$TESTS/lib/service" stop b1/pid
	wait_for '[ "$(passing)" = 2 ]'
	build v1 'rollout: {timeout: 8s}'
	ship v1
	waiters 2
	hand_over 5
	wait_for 'announcement | jq -e .halted'
	run 'sooner_than 8; announcement | jq -r .halted'
}

key_index() { api kv/deploy/web | jq '.[0].ModifyIndex'; }

# An export keeps the indexes that the announcement mentions, and a rebuilt cluster counts from the start.
test_announcements_after_an_import_into_a_rebuilt_cluster() {
	local before=$CONSUL_HTTP_ADDR
	fleet_up a1
	api 'kv/filler[1-200]' -X PUT
	api 'kv/filler?recurse' -X DELETE
	build v1
	consul kv put deploy/web "$(stored v1)"
	finished 1 a1
	unwatch a1
	consul kv export >backup
	# shellcheck disable=SC2119 # no further agent arguments
	start_consul
	start_consul_client a1 a
	defer "echo $(cat "$SCRATCH/a1.agent") >$SCRATCH/a1.agent"
	echo "$CLIENT_ADDR" >"$SCRATCH/a1.agent"
	register a1
	consul kv import @backup
	watch_key a1
	finished 2 a1
	build v2 'rollout: {}'
	build v3 'rollout: {}'
	consul kv put deploy/web "$(stored v2)"
	[ "$(key_index)" -lt "$(CONSUL_HTTP_ADDR=$before key_index)" ] || fail "the index did not go back"
	finished 3 a1
	run 'serving a1; st-status web --wait --timeout 20s >/dev/null 2>&1'
	run 'ship v3 2>/dev/null | st-status --wait --timeout 20s >/dev/null 2>&1; serving a1'
	finished 4 a1
	run 'jobs_of a1; grep post hooks'
}

# Last, since the killed agent does not come back.
test_a_killed_host_that_is_next_in_line_does_not_fail_the_release() {
	serve a1 a2 b1 b2
	watch_key a1
	PRE=$(until_go) build v1 'rollout: {}'
	ship v1 >record
	wait_for 'grep "pre v1 a1" hooks'
	watch_key a2 # the leader, which goes last
	wait_for leader_session
	watch_key b2
	waiters 2
	kill -KILL "$(cat "$SCRATCH/b2.agent-pid")" "$(cat b2/watch-pid)" "$(lock_holder b2)"
	touch go
	finished 1 a1
	wait_for 'consul members -status failed | grep b2'
	consul force-leave b2
	watch_key b1
	run 'st-status --wait --timeout 40s <record 2>&1 | tail -n 1; serving a1 a2 b1 b2; states'
}

CORE=(
	a_host_that_joins_before_the_proof_gets_the_new_release_after_it
	a_host_with_app_refuses_other_manifests
	two_apps_on_one_service_take_turns
	a_boot_script_beside_a_watch_deploys_once
)
run_tests
