#!/usr/bin/env bash
# st-status with an app's name: when its stdin brings the release to judge, and when it is left alone.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/fleet.sh
. "$TESTS/lib/fleet.sh"
# shellcheck source=tests/lib/publishing.sh
. "$TESTS/lib/publishing.sh"

setup() { start_agents a1; }

# scene: makes v1 complete, so that a look at the wrong release passes. v2 is stored, and no host will hear of it.
scene() {
	begin a1
	scrub '^! (st-status: waiting for|hint: check that the missing) .*\n' ''
	pack v2 | st-push >v2.record
	pack v1 | st-push >v1.record
	back_to_v1
}

back_to_v1() { st-push --key deploy/web <v1.record >/dev/null 2>&1 && hear a1 2>/dev/null; }

push_v2() { st-push --key deploy/web 2>/dev/null; }

judge() { st-status web --wait --timeout 0.1 >/dev/null; }

# noticed: waits until st-status has said in the file log that it is waiting.
noticed() { wait_for 'grep "waiting for" log'; }

# remote COMMAND...: runs it as sshd and docker exec do. Its stdin is fed by its parent, and no earlier command is in sight.
remote() {
	perl -e 'open my $in, "|-", @ARGV or die; syswrite $in, $_ while sysread STDIN, $_, 4096; close $in; exit $? >> 8' "$@"
}

test_wrapped_on_both_sides() {
	scene
	run '{ noticed; cat v2.record; } | timeout 60 sh -c "st-push --key deploy/web; :" 2>/dev/null |
		timeout 60 sh -c "st-status web --wait --timeout 0.1; exit \$?" 2>log >/dev/null'
	run 'tail -n 2 log | head -n 1'
	back_to_v1
	run '{ sleep 0.3; push_v2 <v2.record; } | cat | judge'
	back_to_v1
	run '{ sleep 0.3; push_v2 <v2.record; } | jq -S . | judge'
}

test_producer_that_prints_no_record() {
	scene
	run '{ noticed; exit 3; } | timeout 60 st-status web --wait 2>log; echo "${PIPESTATUS[*]}"; cat log'
	run '{ echo building; sleep 0.3; push_v2 <v2.record; } | judge'
	run 'printf "{\"version\":" | judge'
}

test_producer_of_another_user() {
	need_root
	need setpriv
	scene
	cp "$BIN/st-status" .
	run '{ noticed; push_v2 <v2.record; } | timeout 60 setpriv --reuid 65534 --regid 65534 --clear-groups \
		./st-status web --wait --timeout 0.1 2>log >/dev/null'
	run 'tail -n 2 log | head -n 1'
}

test_behind_ssh() {
	scene
	run '{ noticed; cat v2.record; } | push_v2 | tee record | remote st-status web --wait --timeout 0.1 2>log >/dev/null'
	run 'cat log; jq -c .announcement.key record'
}

test_record_that_comes_during_the_wait() {
	scene
	push_v2 <v2.record
	{ wait_for 'grep hosts.have log' && st-push --key deploy/web <v1.record; } | remote st-status web --wait 2>log &
	local waiter=$!
	wait_for "grep $(jq -r .release v1.record) log"
	hear a1
	wait "$waiter"
	run 'tail -n 1 log; jq -r .release v1.record'
}

test_idle_or_empty_stdin() {
	scene
	mkfifo idle
	spawn log sh -c 'exec sleep 600 >idle'
	run 'judge <idle'
	run 'timeout 60 st-status web --wait < <(exec tail -f /dev/null) >/dev/null; echo "exit $?"; kill $!'
	run 'perl -e "close STDIN; pipe STDIN, WRITER; exit system(@ARGV) >> 8" timeout 60 st-status web --wait >/dev/null'
	run ': | judge'
	run 'judge <&-'
}

test_input_of_a_loop() {
	scene
	run '{ echo web; wait_for "test -e first"; echo web; wait_for "test -e second"; } |
		while read -r app; do st-status "$app" >/dev/null; echo "exit $?"; [ ! -e first ] || touch second; touch first; done'
}

run_tests
