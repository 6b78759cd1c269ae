#!/usr/bin/env bash
# What the fleet says is live, and what it goes back to, after hosts have failed or been changed by hand.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/fleet.sh
. "$TESTS/lib/fleet.sh"

setup() { start_agents a1 a2 a3; }

# add_instance HOST: makes the host an instance without a check, which a restart thus cannot make fail.
add_instance() {
	on "$1" api agent/service/register -X PUT -d '{"Name":"web"}'
	defer "curl -s -X PUT http://$(cat "$SCRATCH/$1.agent")/v1/agent/service/deregister/web"
	defer "$TESTS/lib/service stop $WORK/$1/pid"
}

# enlist HOST...: like serve, but the hosts are empty and have no checks.
enlist() {
	local host
	api 'kv/?recurse' -X DELETE >/dev/null
	wait_for '[ "$(api health/service/web | jq length)" = 0 ]'
	for host; do add_instance "$host"; done
	wait_for "[ \$(passing) = $# ]"
}

# answers HOST...: prints what each host's app answers, once they are all up.
answers() {
	wait_for "[[ \$(versions $*) != *down* ]]"
	versions "$@"
}

# synced NAME [LINE...]: like build, but with the rsync strategy and the dest HOST/tree.
synced() {
	build "$@"
	sed -i '/^sync_strategy/d; s|}}/dest|}}/tree|; s/STRETCHER_RELEASE_DIR/STRETCHER_DEST/' "$1.yml"
}

# announce NAME [FLAG...]: ships a build. The transcript then shows NAME in place of the release's id.
announce() {
	ship "$@" >"$1.json"
	scrub "$(jq -r .release "$1.json")" "<$1>"
}

# commands_only NAME COMMAND: announces a manifest that has no archive.
commands_only() {
	printf 'app: web\ncommands: {post: ["%s"]}\n' "$2" >"$1.yml"
	echo "file://$WORK/$1.yml" | st-push --key deploy/web >"$1.json"
	scrub "$(jq -r .release "$1.json")" "<$1>"
}

# hear HOST...: hands each host the key, as its watch would, and prints the outcomes. $FLAGS are for stretcher.
hear() {
	local host runs=()
	for host; do
		# shellcheck disable=SC2086 # there may be no flag
		api kv/deploy/web | on "$host" stretcher --json ${FLAGS:-} >"$host.last" 2>>"$host.log" &
		runs+=($!)
	done
	wait "${runs[@]}" || true
	for host; do echo "$host: $(jq -r .status "$host.last")"; done | xargs
}

# everywhere NAME HOST...: announces a build, and has these hosts deploy it.
everywhere() {
	announce "$1"
	hear "${@:2}"
}

# go_back HOST DEST FLAG...: a rollback by hand.
go_back() { on "$1" st-history "$1/$2" "${@:3}" 2>/dev/null | on "$1" st-apply >/dev/null 2>&1; }

# point_back HOST NAME: moves the link to the latest directory of a build, as an operator would.
point_back() {
	local dirs=("$1"/dest/releases/*-"$(jq -r .release "$2.json")")
	ln -sfn "releases/${dirs[-1]##*/}" "$1/dest/current"
}

standings() {
	st-status web --json | jq -r '.hosts[] | "\(.host) \(.state), live: \(.live | tojson)"'
}

# verdict [TIMEOUT]: the exit code of st-status --wait.
verdict() { st-status web --wait --timeout "${1:-30s}" >/dev/null 2>&1; }

stop_app() { "$TESTS/lib/service" stop "$WORK/$1/pid"; }

# host_table: the hosts that st-status lists, without their health, which a check may catch in mid-restart.
host_table() { st-status web | unwrap | sed -n '/ HOST /,/^$/p' | awk 'NF { $3 = ""; print }' | tr -s ' '; }

# hosts_that_ran NAME: lists the hosts that have run a build's pre hooks since the last call.
hosts_that_ran() {
	echo "ran $1: $(awk -v name="$1" '$1 == "pre" && $2 == name { print $3 }' hooks | sort | xargs)"
	: >hooks
}

# The quickest rollout: every host goes at once.
AT_ONCE='rollout: {canary: 0, max_unavailable: 3, min_healthy_per_zone: 0}'

resume() { st-push --resume web >/dev/null 2>&1 && hear "$@"; }

test_resume_repairs_a_synced_dest() {
	serve a1 a2 a3
	synced v1 "$AT_ONCE" 'excludes: [/log/]'
	files v1 lib/code=1
	everywhere v1 a1 a2 a3
	: >hooks
	rm -r a1/tree/* a2/tree/lib/code
	files a3/tree log/today=1 stray=1
	run 'resume a1 a2 a3; hosts_that_ran v1; cat a?/tree/lib/code; verdict'
	rm -r a1/tree
	stop_app a2
	run 'resume a1 a2 a3; hosts_that_ran v1; answers a1 a2 a3; verdict'
	run 'FLAGS=--force resume a3; hosts_that_ran v1'
}

test_resume_repairs_a_linked_dest() {
	serve a1 a2 a3
	build v1 && everywhere v1 a1
	build v2 "$AT_ONCE"
	files v2 lib/code=2
	everywhere v2 a1 a2 a3
	: >hooks
	point_back a1 v1
	rm a2/dest/current/lib/code a3/dest/current
	run 'resume a1 a2 a3; hosts_that_ran v2; cat a?/dest/current/lib/code; verdict'
	rm -r a1/dest/releases
	go_back a2 dest --previous
	: >hooks
	run 'resume a1 a2 a3; hosts_that_ran v2; answers a1 a2 a3; verdict'
}

test_a_restarted_watch_reports_or_repairs_what_has_changed() {
	enlist a1 a2 a3
	synced v1 'excludes: [/log/]'
	everywhere v1 a1 a2 a3
	rm -r a1/tree/* a2/tree/*
	files a2/tree log/today=kept
	run 'hear a1 a2 a3; cat a?/tree/version a2/tree/log/today; standings'
	build v2 && everywhere v2 a1 a2 a3
	build v3 && everywhere v3 a1 a2 a3
	point_back a1 v2
	rm a2/dest/current
	run 'hear a1 a2 a3; standings; verdict'
}

test_a_stopped_service_is_no_success() {
	serve a1 a2
	build v1 && everywhere v1 a1 a2
	run verdict
	stop_app a2
	wait_for 'api health/state/critical | grep a2'
	run 'standings; verdict 100ms'
}

test_a_pass_from_before_the_restart_is_no_success_without_a_rollout_either() {
	serve a1
	register a1 web app 3s
	wait_for '[ $(passing) = 1 ]'
	POST="$TESTS/lib/service stop \$HOST_DIR/pid" build v1
	everywhere v1 a1
	run 'standings; verdict 100ms'
}

test_a_host_that_went_back_by_hand_does_not_count() {
	serve a1 a2
	synced v1 && everywhere v1 a1 a2
	synced v2 && everywhere v2 a1 a2
	run 'go_back a1 tree --previous; answers a1 a2; standings; verdict'
	run 'hear a1; standings'
	run 'go_back a1 tree --id "$(jq -r .release v2.json)"; standings; verdict'
	on a2 st-history a2/tree --previous | on a2 env CONSUL_HTTP_ADDR=127.0.0.1:1 st-apply
	run 'hear a2; standings; verdict # it had gone back while Consul was silent'
	build v3 "$AT_ONCE" && everywhere v3 a1 a2
	run 'go_back a2 dest --previous; answers a1 a2; standings; verdict'
}

test_a_manifest_without_app_that_replaces_the_release_is_reported() {
	local name
	enlist a1
	synced v1 && everywhere v1 a1
	for name in fix1 fix2; do
		synced $name && sed -i '/^app:/d' $name.yml
		st-pack $name --manifest $name.yml --to "file://$WORK/store/" | st-push >$name.json
		scrub "$(jq -r .release $name.json)" "<$name>"
		jq -r .manifest_url $name.json | on a1 stretcher
		run 'standings; verdict'
	done
	build v2 && everywhere v2 a1
	run 'jq -r .manifest_url fix1.json | on a1 stretcher 2>/dev/null; standings # web has left that dest'
}

test_live_on_hosts_that_failed_rolled_back_or_never_took_it() {
	enlist a1 a2 a3
	synced v1 && everywhere v1 a1 a2 a3
	PRE='test $HOST != a1' POST=false synced v2 'rollback: auto'
	announce v2
	run 'hear a1 a2; standings; verdict'
	POST=false synced v3 && everywhere v3 a1
	find store -name '*.tar.*' -delete
	hear a2
	scrub 'download .*' 'download <error>'
	run 'host_table'
	PRE='rm -r $STRETCHER_DEST; false' synced v4 && everywhere v4 a3
	run 'standings | grep ^a3'
}

# uploads HOST...: deploys v2, which protects the uploads that the hosts then get.
uploads() {
	local host
	synced v2 'excludes: [/uploads/]' && everywhere v2 "$@"
	for host; do files "$host/tree" uploads/photo=kept; done
}

# deaf HOST: runs stretcher on a host whose agent does not answer.
deaf() { on "$1" env CONSUL_HTTP_ADDR=127.0.0.1:1 stretcher --json 2>/dev/null | jq -r .status; }

test_a_rollback_keeps_uploads_while_consul_is_silent() {
	enlist a1 a2 a3
	synced v1 && everywhere v1 a1 a2
	uploads a1 a2 a3 # a3 has never had v1
	st-push --rollback web
	api kv/deploy/web >key
	consul kv get deploy/web >url
	run 'deaf a1 <key; deaf a2 <url; deaf a3 <key; answers a1 a2 a3; cat a?/tree/uploads/photo'
	run 'deaf a1 <url; deaf a2 <url; deaf a3 <url; cat a?/tree/uploads/photo # it comes once more'
}

test_a_rollback_keeps_uploads_when_it_is_overtaken() {
	enlist a1 a2
	synced v1 && everywhere v1 a1 a2
	uploads a1 a2
	st-push --rollback web --key deploy/web --event deploy
	api kv/deploy/web | on a1 st-fetch | on a1 st-verify >fetched
	wait_for 'on a2 api "event/list?name=deploy" | jq -e "length > 0"'
	on a2 api 'event/list?name=deploy' >event
	synced v3 'excludes: [/uploads/]' && announce v3
	run 'on a1 st-apply <fetched 2>/dev/null | jq -r .status; on a2 stretcher --json <event 2>/dev/null | jq -r .status'
	run 'answers a1 a2; cat a?/tree/uploads/photo; standings'
	run 'hear a1 a2; cat a?/tree/uploads/photo; verdict'
}

test_a_rollback_in_a_rollout_keeps_uploads_also_when_resumed() {
	enlist a1 a2
	synced v1 "$AT_ONCE" && everywhere v1 a2 # a1 never has it
	uploads a1 a2
	st-push --rollback web
	run 'hear a1 a2; cat a?/tree/uploads/photo'
	rm a1/tree/version
	run 'resume a1 a2; cat a?/tree/version a?/tree/uploads/photo; verdict'
}

test_uploads_stay_on_hosts_whose_history_does_not_show_the_step_back() {
	enlist a1 a2
	synced v1 && everywhere v1 a1
	uploads a1 a2
	rm -r a1/state
	consul kv put deploy/web "$(jq -r .manifest_url v1.json)"
	run 'hear a1 a2; cat a?/tree/version a?/tree/uploads/photo'
}

test_a_host_from_an_old_image_gets_code_and_keeps_its_data() {
	enlist a1
	synced v1 && everywhere v1 a1
	defer "$TESTS/lib/service stop $WORK/a2/pid; $TESTS/lib/service stop $WORK/a3/pid"
	files a2/tree version=image
	commands_only flush true
	run 'hear a1 a2; cat a2/tree/version'
	files a3/tree version=image uploads/photo=kept
	synced v2 'excludes: [/uploads/]' 'rollout: {canary: 1, bake: 1h}' && announce v2
	run 'consul kv get deploy/web | on a3 stretcher --json 2>/dev/null | jq -c .spare; cat a3/tree/version a3/tree/uploads/photo'
}

test_a_release_that_only_its_canary_has_is_not_proven_before_the_bake() {
	enlist a1 a2
	build v1 && everywhere v1 a1 a2
	build v2 'rollout: {canary: 1, bake: 1h}' && everywhere v2 a1
	build v3 && announce v3
	run 'st-push --rollback web 2>&1 >/dev/null | grep -v announced'
}

test_rollback_passes_over_commands() {
	enlist a1 a2
	synced v1 && everywhere v1 a1 a2
	commands_only flush true && hear a1 a2
	synced v2 && everywhere v2 a1 a2
	run 'st-push --rollback web 2>&1 >/dev/null | grep -v announced; hear a1 a2; answers a1 a2'
	synced v3 && everywhere v3 a1 a2
	commands_only restart 'true again' && hear a1 a2
	run 'standings; verdict'
	run 'st-push --rollback web 2>&1 >/dev/null | grep -v announced; hear a1 a2; answers a1 a2'
}

test_rollback_from_a_url_that_opened_no_announcement() {
	enlist a1 a2
	synced v1 && everywhere v1 a1 a2
	synced v2 && everywhere v2 a1 # a2 is away, so v2 is not listed as proven yet
	consul kv put deploy/web "file://$WORK/misspelt.yml"
	run 'hear a1; st-push --rollback web 2>&1 >/dev/null | grep -v announced; hear a1 a2; answers a1 a2'
	synced v3 && sed -i '/^app:/d' v3.yml && everywhere v3 a1 a2
	run 'st-push --rollback web 2>&1 >/dev/null | grep -v announced; hear a1 a2; answers a1 a2'
	run 'st-push --rollback web 2>&1 >/dev/null | grep -v announced; hear a1 a2; answers a1 a2'
}

test_commands_that_leave_hosts_on_different_releases() {
	enlist a1 a2
	synced v1 && everywhere v1 a1 a2
	commands_only flush true && hear a1 a2
	run 'st-status web --wait >/dev/null'
	synced v2 && everywhere v2 a1
	commands_only flush true && hear a1 a2
	run 'st-status web --wait >/dev/null'
}

test_a_new_host_that_finds_only_commands_gets_code_first() {
	enlist a1
	build v1 && everywhere v1 a1
	commands_only flush "cat \$HOST_DIR/dest/current/version >\$HOST_DIR/flushed" && hear a1
	defer "$TESTS/lib/service stop $WORK/a2/pid"
	run 'hear a2; answers a2; cat a2/flushed'
	add_instance a2
	wait_for '[ $(passing) = 2 ]'
	run 'standings; verdict'
}

test_two_runs_on_a_new_host_deploy_its_stand_in_once() {
	local first second
	enlist a1
	PRE="test \$HOST = a1 || until [ -e $WORK/go ]; do sleep 0.05; done" build v1
	everywhere v1 a1
	commands_only flush "echo flush \$HOST >>$WORK/hooks"
	defer "$TESTS/lib/service stop $WORK/a2/pid"
	consul kv get deploy/web | on a2 stretcher &
	first=$!
	wait_for 'grep "pre v1 a2" hooks'
	api kv/deploy/web | on a2 stretcher 2>second.log &
	second=$!
	wait_for 'grep st-verify second.log'
	touch go
	wait $first $second
	run 'grep a2 hooks; grep "another run" second.log'
}

test_rollback_with_an_absent_host_goes_to_the_last_release_that_none_failed_on() {
	enlist a1 a2 a3
	build v1 && everywhere v1 a1 a2 a3
	build v2 && everywhere v2 a1 a2 # a3 is away from now on
	POST='test $HOST != a2' build v3 && everywhere v3 a1 a2
	build v4 && announce v4
	build v5 && everywhere v5 a1 a2
	run 'st-push --rollback web 2>&1 >/dev/null | grep -v announced; hear a1 a2; answers a1 a2 a3'
	run 'st-push --rollback web 2>&1 >/dev/null | grep -v announced; hear a1 a2; answers a1 a2 a3'
	run 'st-push --rollback web >/dev/null'
}

# pack_as NAME: packs a build and announces web.yml, whose template finds that build in the environment.
pack_as() {
	files "$1" "version=$1"
	tar czf "$1.tar.gz" -C "$1" .
	BUILD=$1 SUM=$(sha256sum "$1.tar.gz" | cut -c-64)
	export BUILD SUM
	scrub "\\b${SUM:0:12}\\b" "<archive-$1>"
	echo "file://$WORK/web.yml" | st-push --key deploy/web >web.json
}

test_two_archives_behind_one_manifest() {
	enlist a1 a2
	synced web "src: 'file://$WORK/{{ must_env \"BUILD\" }}.tar.gz'" "checksum: '{{ must_env \"SUM\" }}'"
	pack_as one && hear a1 a2
	pack_as two && hear a1 a2
	run 'host_table'
	run 'on a1 st-history a1/tree --id "$(jq -r .release web.json)" >/dev/null'
	run 'go_back a1 tree --previous; answers a1 a2'
	run 'host_table; verdict'
}

CORE=(
	resume_repairs_a_synced_dest
	a_stopped_service_is_no_success
	live_on_hosts_that_failed_rolled_back_or_never_took_it
	a_rollback_keeps_uploads_while_consul_is_silent
	a_new_host_that_finds_only_commands_gets_code_first
	two_archives_behind_one_manifest
)
run_tests
