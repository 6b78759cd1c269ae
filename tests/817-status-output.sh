#!/usr/bin/env bash
# What st-status shows of a pause, a bake, a hold, a freeze and a failed hook, and how it waits.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/fleet.sh
. "$TESTS/lib/fleet.sh"
# shellcheck source=tests/lib/rollout.sh
. "$TESTS/lib/rollout.sh"

CORE=(a_paused_release_shows_its_changes_and_the_drift)
export STRETCHER_BY=ci

setup() { start_agents a1 a2 b1; }

# verdict: the lines of st-status below its tables.
verdict() { perl -0pe 's/.*^ZONE.*?\n\n//ms'; }

# on_terminal COMMAND: shows the escape character of its output as ^[.
on_terminal() { script -qec "$1" /dev/null | tr -d '\r' | cat -v; }

# plain_build NAME STRATEGY FILE=CONTENT...: a release for a dest of its own, with no service in it.
plain_build() {
	files "$1" "${@:3}"
	cat >"$1.yml" <<-YAML
		app: web
		dest: '{{ must_env "HOST_DIR" }}/files'
		sync_strategy: $2
	YAML
	[ "$2" != mv ] || echo 'commands: {pre: [rm -rf $HOST_DIR/files]}' >>"$1.yml"
}

# drift STRATEGY DIR: edits the live files of a2, which are in DIR, and pushes a paused release.
drift() {
	fleet_up a1 a2 b1
	plain_build v1 "$1" version=1 config=default gone=1 same=1
	plain_build v2 "$1" version=2 config=default same=1 lib/new=1
	ship v1 | st-status --wait
	echo edited >"a2/$2/config"
	echo mine >"a2/$2/notes"
	rm "a2/$2/same" "a2/$2/gone"
	ship v2 --paused >record
}

test_a_paused_release_shows_its_changes_and_the_drift() {
	drift rsync files
	run 'st-status --wait --until paused <record 2>log; tail -n 1 log'
	run 'st-status web --json | jq -c "[.state, .paused, .by], (.hosts[1].plan | del(.. | .digest?))"'
	run 'cat a2/files/{version,config} | xargs'
	run 'st-fleet approve web 2>/dev/null | st-status --wait --until paused 2>/dev/null | verdict'
	run 'cat a2/files/{version,config} | xargs; ls -A a2/files | xargs'
}

test_drift_with_symlink() {
	drift symlink files/current
	run 'st-status --wait --until paused <record 2>/dev/null | verdict'
	run 'st-fleet approve web 2>/dev/null | st-status --wait 2>/dev/null | verdict; ls -A a2/files/current/ | xargs'
}

test_drift_with_mv() {
	drift mv files
	run 'st-status --wait --until paused <record 2>/dev/null | verdict'
	run 'st-fleet approve web 2>/dev/null | st-status --wait 2>/dev/null | verdict; ls -A a2/files | xargs'
}

test_each_gate_counts_once_and_a_plain_wait_outlasts_them() {
	local waiter
	fleet_up a1 a2 b1
	build v1 'rollout: {canary: [1, 2], bake: manual}'
	ship v1 >record
	st-status --wait <record >table 2>log &
	waiter=$!
	run 'st-status --wait --until paused <record 2>/dev/null | verdict'
	run 'st-status --wait --timeout 0.1 <record 2>&1 >/dev/null | tail -n 1'
	wait_for 'grep "wave 1 of 2" log'
	run 'st-fleet approve web 2>/dev/null | st-status web --wait --until paused 2>/dev/null | verdict; grep -c post hooks'
	wait_for 'grep "wave 2 of 2" log'
	st-fleet approve web
	wait $waiter
	run 'grep approve log; verdict <table'
}

test_a_bake_shows_the_time_left() {
	fleet_up a1 a2
	build v1 'rollout: {canary: 1, bake: 1h, min_healthy_per_zone: 0}'
	ship v1
	wait_for 'st-status web | grep "59m.*left"'
	scrub '59m\d+s' '<under an hour>'
	run 'st-status web | verdict'
	run 'st-status web --json | jq -c "[.wave, .waves, .bake_left_seconds > 3500]"'
}

test_a_hold_and_a_freeze() {
	fleet_up a1 a2 b1
	build v1
	build v2
	ship v1 | st-status --wait
	st-fleet hold web b1 --reason 'taking a heap dump'
	ship v2 >record
	st-fleet freeze web --reason 'sale until Monday'
	run 'st-status --wait <record 2>log; tail -n 2 log'
	run 'st-status web --json | jq -c "[.held, .freeze.reason, .hosts[2].hold.by]"'
}

test_a_failed_hook_on_a_terminal_and_in_a_pipe() {
	need script
	fleet_up a1 a2
	printf '%s\n' '[ $HOST = a2 ] || exit 0' 'printf "no such table\nstate: complete\n\033[32mfine\n"; exit 1' >hook
	PRE="sh $WORK/hook" build v1
	sed -i 's/^commands:/&\n  report_lines: 5/' v1.yml
	ship v1
	finished 1 a1 a2
	wait_for '[ "$(passing)" = 1 ] && st-status web | grep "a1 *healthy"'
	run 'st-status web --until paused; st-status web --wait --until done'
	run 'st-status web --wait --until paused 2>/dev/null'
	run 'TERM=xterm NO_COLOR= on_terminal "st-status web" | grep -F "^["'
	run 'TERM=xterm NO_COLOR=1 on_terminal "st-status web" | grep -cF "^["'
	run 'TERM=dumb NO_COLOR= on_terminal "st-status web" | grep -cF "^["'
}

run_tests
