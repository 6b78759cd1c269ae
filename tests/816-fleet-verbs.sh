#!/usr/bin/env bash
# The verbs of st-fleet, st-push --paused and --by, two operators who race, and bad input.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/fleet.sh
. "$TESTS/lib/fleet.sh"
# shellcheck source=tests/lib/publishing.sh
. "$TESTS/lib/publishing.sh"

HOSTS=(a1 a2 b1)
TURNS='rollout: {min_healthy_per_zone: 0}'
GATES='rollout: {min_healthy_per_zone: 0, canary: [1, 2], bake: manual}'

setup() { start_agents "${HOSTS[@]}"; }

# up [HOST...]: hosts that watch the key, and have release v1.
up() {
	[ $# -gt 0 ] || set -- "${HOSTS[@]}"
	scrub '\d{4}-\d\d-\d\d \d\d:\d\d' 'YYYY-MM-DD hh:mm'
	scrub '(now|\d+ (second|minute)s? ago)\)' 'AGE)'
	scrub 'was deployed .*' 'was deployed AGE'
	begin "$@"
	watch_key "$@"
	push v1 "$TURNS" | settle
}

# push NAME [LINE...]: announces a new build with the flags in $FLAGS, and keeps its record in NAME.json.
push() { pack "$@" | st-push --key deploy/web ${FLAGS:+"$FLAGS"} 2>>push.log | tee "$1.json"; }

settle() { st-status --wait --timeout 40 >/dev/null 2>>status.log; }
id() { jq -r .release "$1.json"; }
state() { st-status web --json | jq -r .state; }
await() { wait_for "[ \"\$(state)\" = $1 ]"; }
runs() { cut -d' ' -f1 hooks | sort | uniq -c | xargs; }
story() { st-fleet log web --json | jq -r '[.by, .action, .host, .detail, .outcome | values] | join(" ")'; }
stored() { api 'kv/?recurse' | jq -c 'map([.Key, .ModifyIndex])'; }

# at_rest: waits until no host writes to Consul any more.
at_rest() { wait_for '[ "$(api session/list | jq length)" = 0 ]' && idle "${HOSTS[@]}"; }

# migrating NAME OPTIONS: announces a build with a once hook, which fails while the file "broken" exists.
migrating() {
	push "$1" "  pre: [{run: 'echo $1 >>$WORK/migrations; test ! -e $WORK/broken', name: migrate, $2}]" "$TURNS"
}

# at_once COMMAND...: runs shell commands side by side, and prints their exit codes, sorted.
at_once() {
	local command
	for command; do (eval "$command" >/dev/null 2>>race.log && echo 0 || echo $?) & done | sort | xargs
}

# on_terminal COMMAND: runs it with a terminal for its output, and fails if a line is over 80 columns.
on_terminal() { script -qec "$1" /dev/null | tr -d '\r' | awk '{ print } length > 80 { wide = 1 } END { exit wide }'; }

test_a_paused_release_waits_for_approval() {
	up
	run 'pack v2 | st-push --key deploy/web --paused --by bo >v2.json; kv deploy/web'
	await paused
	run 'deployed a1 a2 b1; runs'
	run 'st-fleet approve <v2.json | settle; deployed a1 a2 b1; kv deploy/web'
	run 'st-fleet approve web'
	run 'st-fleet log web'
}

test_halt_and_resume_keep_a_pause() {
	up
	FLAGS=--paused push v2 "$TURNS"
	await paused
	run 'st-fleet halt web --reason "wrong branch" >/dev/null; state; st-fleet approve web >/dev/null'
	run 'st-fleet resume web >/dev/null'
	await paused
	run 'deployed a1 a2 b1; st-fleet approve web | settle; deployed a1 a2 b1; st-fleet log web'
}

test_a_record_acts_only_on_its_own_announcement() {
	up a1
	FLAGS=--paused push v2 "$TURNS"
	FLAGS=--paused push v3 "$TURNS"
	await paused
	run 'st-fleet approve <v2.json >/dev/null; st-fleet halt web <v2.json >/dev/null; state'
	run 'echo nonsense | st-push --key deploy/web 2>/dev/null | st-fleet approve web | jq -c .error; state'
	run 'st-fleet approve shop <v3.json >/dev/null; st-fleet approve >/dev/null'
	run 'printf "web\nweb\n" | while read -r app; do st-fleet thaw "$app" >/dev/null; done'
	run 'pack v4 "$TURNS" | st-push --key deploy/web --paused 2>/dev/null | st-fleet approve web | settle; deployed a1'
}

test_two_approvals_pass_one_gate() {
	up
	# The next wave stays at work, so the loser cannot find a second gate, however late it starts.
	for host in "${HOSTS[@]}"; do echo "until [ -e $WORK/go ]; do sleep 0.05; done" >"$host/v2.sh"; done
	touch go
	push v2 "$GATES"
	await paused
	rm go
	run 'at_once "st-fleet approve web" "st-fleet approve web" "st-fleet approve web"'
	touch go
	await paused
	run 'runs; st-fleet approve web | settle; runs; story'
}

test_approve_ends_a_timed_bake() {
	up
	push v2 'rollout: {min_healthy_per_zone: 0, canary: 1, bake: 1h}'
	wait_for 'kv stretcher/v1/web/control/announcement | grep bake_start'
	run 'runs; st-fleet approve web | settle; runs'
}

test_rollback_has_no_gate_and_spares_hosts_that_run_the_target() {
	up
	push v2 "$GATES"
	for _ in 1 2; do await paused && st-fleet approve web; done
	settle <v2.json
	push v3 "$GATES"
	await paused
	scrub '(?<=would go back: )\w+$' HOST
	scrub '(?<=run it already: )\w+, \w+$' 'HOST, HOST'
	run 'st-fleet rollback web --dry-run | jq -c "[.status, .release]"; state'
	run 'st-fleet rollback web | settle; deployed a1 a2 b1; runs; story'
}

test_rollback_to_a_named_release() {
	up a1
	push v2 "$TURNS" | settle
	push v3 "$TURNS" | settle
	run 'st-fleet rollback web --to nothing >/dev/null; st-fleet rollback web --to "$(id v3)" >/dev/null'
	run 'st-fleet rollback web --to "$(id v1 | cut -c-8)" | settle; deployed a1'
	# Two releases whose IDs begin alike.
	kv stretcher/v1/web/completed | jq -c '.releases |= [.[0] + {release: ("abc1", "abc2")}] + .' >list
	consul kv put stretcher/v1/web/completed @list
	run 'st-fleet rollback web --to abc >/dev/null'
}

test_rollback_stops_at_an_irreversible_release() {
	up a1 b1
	migrating v2 'once: true, irreversible: true' | settle
	push v3 "$TURNS" | settle
	run 'st-fleet rollback web --to "$(id v1)" >/dev/null'
	run 'st-fleet rollback web 2>/dev/null | settle; deployed a1 b1'
	run 'st-fleet rollback web --dry-run >/dev/null; st-push --rollback web >/dev/null'
	run 'st-fleet rollback web --force | settle; deployed a1 b1; cat migrations'
}

test_resume_needs_a_decision_on_a_once_hook() {
	up a1
	touch broken
	migrating v2 'once: true'
	await halted
	at_rest
	run 'st-fleet resume web >/dev/null; st-push --resume web >/dev/null'
	rm broken
	run 'st-fleet resume web --once=retry | settle; deployed a1; cat migrations'
	run 'st-fleet resume web --once=done >/dev/null'
	touch broken
	migrating v3 'once: true'
	await halted
	at_rest
	run 'st-fleet resume web --once=done | settle; deployed a1; cat migrations; story'
}

test_restart() {
	up
	push v2 | settle
	run 'st-fleet restart web | settle; runs'
	st-fleet hold web b1 --reason test
	FLAGS=--paused push v3
	run 'st-fleet restart web >/dev/null'
	st-fleet approve web | settle
	run 'st-fleet restart web | settle; runs'
	unwatch b1
	push v4 "$TURNS" | settle
	st-fleet unhold web b1
	st-fleet halt web
	run 'st-fleet restart web >/dev/null'
}

test_freeze_and_thaw() {
	up a1
	push v2 "$TURNS" | settle
	FLAGS=--paused push v3 "$TURNS"
	await paused
	run 'st-fleet freeze web --by bo --reason "sale weekend" >/dev/null'
	run 'ls store >before; pack v4 | st-push --key deploy/web >/dev/null; ls store | diff before -'
	run 'st-fleet approve web >/dev/null; st-fleet resume web >/dev/null'
	st-fleet rollback web | settle
	run 'st-fleet rollback web 2>/dev/null | settle; st-fleet restart web 2>/dev/null | settle; deployed a1'
	run 'st-fleet thaw web >/dev/null; st-fleet thaw web >/dev/null; push v4 | settle; deployed a1'
	run 'st-fleet freeze web --reason soon --until 2099-01-02 >/dev/null; push v5 | jq -r .error.message'
	st-fleet freeze web --reason brief --until 0.5s
	sleep 0.5
	run 'push v5 | settle; deployed a1'
}

test_hold_and_unhold() {
	up
	run 'st-fleet hold web b1 --reason "heap dump" >/dev/null; push v2 "$TURNS" | settle; states; deployed a1 a2 b1'
	at_rest
	run 'st-fleet unhold web a1 >/dev/null'
	run 'st-fleet unhold web b1 | settle; deployed a1 a2 b1; runs; story'
}

test_unhold_fires_the_event_again() {
	begin a1 b1
	watch_event again a1 b1
	pack v1 | st-push --event again | settle
	st-fleet hold web b1 --reason test
	pack v2 | st-push --event again | settle
	wait_for '[ "$(grep -c manifest_url b1/event-records)" = 2 ]'
	run 'deployed a1 b1; st-fleet unhold web b1 | settle; deployed a1 b1; runs'
}

test_forget() {
	up a1 b1
	unwatch b1
	run 'st-fleet forget web b1 >/dev/null'
	on b1 api agent/service/register -X PUT -d '{"Name":"web","Check":{"TTL":"1h"}}'
	wait_for '[ "$(passing)" = 1 ]'
	push v2
	await_states a1=deployed b1=missing
	run 'st-fleet forget web b1 | settle; states; st-fleet forget web b1 >/dev/null'
}

test_an_older_host_is_named() {
	up a1 b1
	at_rest
	kv stretcher/v1/web/hosts/b1 | jq -c 'del(.protocol, .live)' >report
	consul kv put stretcher/v1/web/hosts/b1 @report
	run 'st-fleet hold web b1 --reason test >/dev/null; st-fleet restart web >/dev/null'
	run 'pack v2 | st-push --key deploy/web --paused >/dev/null'
	run 'pack v2 "$GATES" | st-push --key deploy/web 2>&1 >/dev/null | grep warning'
}

test_the_log_loses_nothing_and_is_bounded() {
	local racers=() n
	up a1
	for n in {1..8}; do racers+=("st-fleet freeze web --reason race --by racer$n"); done
	run 'at_once "${racers[@]}"; story | sort'
	kv stretcher/v1/web/log | jq -c '.entries += [.entries[-1] + {reason: (range(300) | tostring)}]' >long
	consul kv put stretcher/v1/web/log @long
	run 'st-fleet thaw web >/dev/null 2>&1; story | wc -l; story | tail -n 1'
}

test_the_log_has_what_no_one_wrote_down() {
	up a1
	echo false >a1/v2.sh
	consul kv put deploy/web "$(pack v2 "$TURNS" | st-push | jq -r .manifest_url)"
	await halted
	run 'story'
	st-fleet rollback web | settle
	env -u STRETCHER_BY GITHUB_TRIGGERING_ACTOR=from-ci st-fleet hold web a1 --reason $'two\nlines \e[31m'
	st-fleet unhold web a1 --by 'someone with a name that is too long for the table'
	run 'st-fleet log web'
}

test_a_terminal_gets_a_summary() {
	need script
	up a1
	make_build v2 "$TURNS"
	pack v3 >v3.json
	run 'on_terminal "st-pack v2 --manifest v2.yml --to file://$WORK/store/ 2>/dev/null"'
	run 'on_terminal "st-push --key deploy/web --paused <v3.json"'
	run 'on_terminal "st-fleet approve web"'
	await complete
	run 'on_terminal "st-fleet hold web a1 --reason \"$(seq 40 | xargs)\""'
	run 'on_terminal "st-fleet forget web a1"'
	run 'script -qec "st-fleet unhold web a1 --json 2>/dev/null" /dev/null | jq -r .announcement.app'
}

test_bad_input_changes_nothing() {
	local words
	up a1 b1
	at_rest
	stored >before
	for words in '' 'aprove web' 'halt wbe' 'freeze shop --reason x' 'log shop' 'halt web/x' 'halt web a1' 'freeze web' \
		'freeze web --reason x --until 2001-01-01' 'freeze web --reason x --until soon' 'hold web a1' 'hold web --reason x' \
		'hold web A1 --reason x' 'hold web nowhere --reason x' 'unhold web a1' 'forget web nowhere' 'approve web' \
		'halt web --dry-run' 'resume web --once=maybe' 'rollback web' 'rollback web --to='; do
		run "st-fleet $words >/dev/null"
	done
	run 'pack v2 | st-push --paused; st-push --halt web --force'
	make_build v3
	sed -i /^app:/d v3.yml
	run 'st-pack v3 --manifest v3.yml --to "file://$WORK/store/" 2>/dev/null | st-push --key other --paused >/dev/null'
	pack v4 '  pre: [{run: "true", once: true}]' >v4.json
	run 'st-push <v4.json >/dev/null'
	run 'stored | diff before -'
}

CORE=(
	a_paused_release_waits_for_approval
	hold_and_unhold
)
run_tests
