#!/usr/bin/env bash
# Pauses, holds, once hooks, freezes and restarts, where a host or the build host still runs release 1.0.0.
# The host b1 is the old one. The last tests record what no later release can prevent.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/fleet.sh
. "$TESTS/lib/fleet.sh"
# shellcheck source=tests/lib/publishing.sh
. "$TESTS/lib/publishing.sh"
# shellcheck source=tests/lib/upgrade.sh
. "$TESTS/lib/upgrade.sh"

TURNS='rollout: {min_healthy_per_zone: 0}'

setup() {
	need_old_release
	start_agents a1 a2 b1
}

push() { st-push --key deploy/web "$@"; }
settle() { st-status --wait --timeout 40 "$@" >/dev/null 2>>status.log; }
detail() { st-status web --json | jq -r ".hosts[] | select(.host == \"$1\") | \"\(.state): \(.detail)\""; }

# hears AGE HOST: gives a host the key once, with the binaries of that age, and prints how that ended.
hears() { "$1" hear "$2" --json 2>>"$2.log" | jq -r '[.status, .error.message // .reason // empty] | join(": ")'; }

# up HOST...: a1 watches the key, and has v1. The other hosts are old, and have reported v1 too.
up() {
	local host
	begin a1 "$@"
	watch_key a1
	pack v1 "$TURNS" | push >record
	for host; do hears old "$host"; done
	settle <record
}

test_commands_name_an_old_host_until_it_is_upgraded() {
	up b1
	run 'pack v2 | push --paused >/dev/null'
	run 'st-fleet hold web b1 --reason test --force >/dev/null'
	run 'st-fleet restart web >/dev/null'
	run 'kv deploy/web | diff - <(jq -r .manifest_url record); sort hooks'
	run 'hears new b1; st-fleet hold web b1 --reason test >/dev/null'
	run 'pack v2 | push 2>/dev/null | settle; hears new b1; deployed a1 b1'
}

test_an_old_host_refuses_a_manifest_with_a_gate_or_a_once_hook() {
	local setting n=1
	up b1
	for setting in 'rollout: {canary: 1, bake: manual}' 'rollout: {canary: [1, 2]}' 'rollout: {canary: 50%}' \
		'  pre: [{run: "true", once: true}]' '  success: [{run: "true", name: cheer}]'; do
		pack "v$((++n))" "$setting" >packed
		run "push <packed 2>&1 >/dev/null | grep -F 1.0.0 # $setting"
		until_state a1 deployed
		run 'hears old b1; deployed b1; detail b1; old push <packed 2>/dev/null | jq -r .status'
	done
}

test_an_old_host_that_joins_a_pause_waits_for_the_approval() {
	up
	pack v2 "$TURNS" | push --paused | settle --until paused
	enlist b1
	old watch_key b1
	wait_for 'grep failed b1/records'
	run 'jq -r .error.message b1/records; deployed a1 b1; detail b1'
	run 'st-fleet approve web 2>/dev/null | settle; deployed a1 b1'
}

test_an_old_host_refuses_a_paused_event() {
	begin a1 b1
	watch_event paused a1
	old watch_event paused b1
	pack v1 | st-push --event paused --paused
	until_state a1 staged
	wait_for 'grep failed b1/event-records'
	run 'deployed a1 b1'
	st-fleet approve web >record # it fires no second event
	until_state a1 deployed
	run 'deployed a1 b1; detail b1'
	run 'jq -r .manifest_url record | st-push --event paused 2>/dev/null | settle; deployed a1 b1'
}

test_a_hold_of_a_host_that_never_reported_needs_force() {
	up
	enlist a2
	run 'st-fleet hold web a2 --reason test >/dev/null'
	run 'st-fleet hold web a2 --reason test --force >/dev/null; hears new a2; deployed a2'
}

test_an_old_push_ends_no_hold() {
	up b1
	st-fleet hold web a1 --reason test
	old pack v2 | old push >record
	wait_for 'grep held a1/records'
	run 'hears old b1; settle <record; deployed a1 b1'
	run 'for age in old new; do $age st-status web --json | jq -c "[.state, .hosts[0].state]"; done'
	run 'st-fleet unhold web a1 | settle; hears old b1; sort hooks'
}

test_an_old_resume_ends_no_pause() {
	up
	pack v2 "$TURNS" | push --paused | settle --until paused
	for _ in 1 2 3; do
		old st-push --resume web >record
		run 'settle --until paused <record; states; deployed a1'
	done
	run 'st-fleet approve web 2>/dev/null | settle; deployed a1'
}

# snapshot: adds what both releases of st-status say now to old.out and new.out.
snapshot() { old st-status web --json >>old.out && new st-status web --json >>new.out; }

test_fields_of_st_status() {
	local rollout='rollout: {tag: a, canary: 1, min_healthy_per_zone: 0}'
	up a2
	echo "until test -e $WORK/go; do sleep 0.1; done" >a1/v2.sh
	pack v2 "$rollout" | push
	wait_for 'grep "v2 a1" hooks' && snapshot
	st-push --halt web && touch go
	until_state a1 deployed && snapshot
	on a2 consul maint -enable -service web
	wait_for '[ "$(passing)" = 1 ]'
	pack v3 "$rollout" | push
	until_state a1 waiting && snapshot
	run 'fields_seen old.out lib/status/summary.go && kept old.out new.out'
}

test_fields_of_the_record() {
	local age
	for age in old new; do
		[ "$age" = new ] || begin a1
		api 'kv/?recurse' -X DELETE
		rm -rf a1 b1 store cache
		{
			"$age" pack v1 "$TURNS" | tee packed
			"$age" push --event unheard <packed
			consul_event e1 1 "$(jq -r .manifest_url packed)" | on a1 "$age" st-fetch
			"$age" hear a1 --json
			"$age" hear a1 --json
			"$age" pack v2 'rollout: {canary: 1, min_healthy_per_zone: 0}' | "$age" push
			"$age" st-push --halt web
			kv deploy/web | on b1 "$age" stretcher --json # a new host, which takes v1 as a stand-in
			"$age" push </dev/null || true
		} >"$age.out"
		run "fields_seen $age.out lib/job/record.go; jq -r .status $age.out | xargs"
	done
}

test_limit_an_old_binary_on_a_held_host_deploys() {
	up
	enlist b1
	hears new b1
	st-fleet hold web b1 --reason test
	pack v2 | push
	run 'hears old b1; deployed b1; detail b1'
	run 'pack v3 | push >/dev/null'
}

test_limit_an_old_host_deploys_a_paused_release_from_a_plain_url() {
	up
	pack v2 "$TURNS" | push --paused | tee record | settle --until paused
	run 'jq -r .manifest_url record | on b1 old stretcher 2>/dev/null; deployed a1 b1'
	old st-push --resume web | settle --until paused
	run 'hears old a2; deployed a1 a2'
}

test_limit_an_old_st_apply_ignores_the_pause_in_a_new_record() {
	up
	pack v2 | push --paused | settle --until paused
	run 'api kv/deploy/web | on b1 st-fetch 2>log | on b1 st-verify 2>log | on b1 old st-apply 2>log | jq -r .status'
}

test_limit_an_old_push_knows_no_freeze_and_no_irreversible_release() {
	up
	pack v2 '  pre: [{run: "true", once: true, irreversible: true}]' | push | settle
	run 'st-fleet rollback web 2>/dev/null | jq -r .status'
	run 'old st-push --rollback web 2>/dev/null | settle; deployed a1'
	st-fleet freeze web --reason test
	pack v3 >packed
	run 'push <packed 2>/dev/null | jq -r .status; old push <packed 2>/dev/null | settle; deployed a1'
}

CORE=(
	commands_name_an_old_host_until_it_is_upgraded
	an_old_host_refuses_a_manifest_with_a_gate_or_a_once_hook
	an_old_host_that_joins_a_pause_waits_for_the_approval
)
run_tests
