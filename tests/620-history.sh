#!/usr/bin/env bash
# st-history: the list, and going back by hand.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/judge.sh
. "$TESTS/lib/judge.sh"

# ship NAME [LINE...]: deploys a release whose post hook fails if its name says so, and removes its origin.
ship() {
	files "$1" "app=$1"
	release "$1" "${@:2}" commands: "  post: ['echo post of $1; echo $1 | grep -qv bad']" '  env: {TOKEN: hunter2}'
	deploy "$1" || true
	rm -r "$1" "$1.tar.gz" "$1.yml"
}

back() { st-history dest --previous 2>/dev/null | st-apply >/dev/null 2>&1 && cat "${1:-dest}/app"; }

test_list() {
	scrub '\d+\.\ds' '0.0s'
	ship v1
	ship v2
	ship bad3 'rollback: auto'
	run 'st-history dest'
	run 'st-history --json "$WORK/dest/"'
}

test_previous_runs_the_hooks_with_the_origin_gone() {
	ship v1
	ship v2
	run 'st-history dest --previous | st-apply | jq -c "[.status, .event]"; cat dest/app'
}

test_previous_again_goes_further_back() {
	ship v1
	ship v2
	ship bad3
	files v4 app=v4
	release v4
	deploy v4
	deploy v4
	run 'back; back'
	run 'st-history dest --previous | st-apply >/dev/null'
	ship v5
	run 'back'
}

test_previous_of_a_failed_release_is_the_last_good_one() {
	ship v1 'sync_strategy: symlink'
	ship v2 'sync_strategy: symlink'
	ship bad3 'sync_strategy: symlink'
	run 'back dest/current; back dest/current'
}

test_previous_of_an_interrupted_release_is_the_last_good_one() {
	ship v1
	ship v2
	files v3 app=v3
	release v3 'commands: {post: [kill -KILL $PPID]}'
	deploy v3 || true
	run 'st-history dest --previous | st-apply >/dev/null; cat dest/app'
	run 'st-history dest --json | jq -c "[.status, .error, .live]"'
}

test_previous_steps_past_a_release_that_no_longer_starts() {
	ship v1 'rollback: auto'
	ship v2 'rollback: auto' 'health: {command: test ! -e v2-broken, timeout: 50ms}'
	ship v3 'rollback: auto'
	touch v2-broken
	run 'back; back'
}

test_previous_after_a_failed_deploy_has_removed_dest() {
	ship v1
	ship v2
	files v3 app=v3
	release v3 'commands: {pre: [rm -r dest && false]}'
	deploy v3 || true
	DEST=$WORK/other ship unrelated
	run 'back'
}

test_id() {
	ship v1
	ship bad2
	ship v3
	st-history dest --json | jq -r .release >ids
	run 'st-history dest --id "$(tail -n 1 ids | cut -c1-8)" | st-apply >/dev/null; cat dest/app'
	run 'st-history dest --id "$(sed -n 2p ids)" >/dev/null'
	run 'st-history dest --id nothing'
	run 'st-history dest --id 1 --previous'
}

test_only_keep_releases_can_be_restored() {
	local name
	for name in v1 v2 v3; do ship $name 'keep: 2'; done
	run 'st-history dest --json | jq .restorable; grep -c "post of v1" state/dests/*.json'
	run 'back; st-history dest --previous >/dev/null'
}

test_an_archive_that_has_left_the_cache() {
	files v1 app=v1
	release v1
	apply v1.yml
	ship v2
	rm -r cache
	run 'st-history dest --previous | st-verify | st-apply >/dev/null; cat dest/app'
}

test_the_replay_memory_stays_as_it_is() {
	ship v1
	files v2 app=v2
	release v2
	consul_key deploy/web 7 "file://$WORK/v2.yml" >event
	stretcher <event
	cp state/events.json memory
	run 'back; cmp memory state/events.json; stretcher --json <event 2>/dev/null | jq -r .status; cat dest/app'
}

test_unknown_dest() {
	run 'st-history dest'
	run 'st-history'
}

test_going_back_keeps_what_later_releases_exclude() {
	ship v1
	ship v2
	files v3 app=v3 rules=/uploads/
	release v3 'exclude_from: rules'
	deploy v3
	ship bad4 'excludes: [/uploads/, "*.db"]'
	files dest uploads/photo=kept users.db=kept stray=gone
	run 'st-history dest --previous | st-apply --dry-run 2>&1 | grep "^- "'
	run 'back; back; back; cat dest/uploads/photo dest/users.db; ls dest'
	ship v5
	run 'ls dest'
}

test_a_file_that_was_spared_is_repaired_by_the_next_deploy() {
	files v1 app=v1 config=shipped
	release v1
	deploy v1
	ship v2 'excludes: [config]'
	echo edited >dest/config
	run 'back; cat dest/config'
	run 'deploy v1 --force >/dev/null 2>&1; cat dest/config'
}

test_a_repeated_rollback_still_keeps_what_later_releases_exclude() {
	files v1 app=v1
	release v1
	deploy v1
	ship v2 'excludes: [/uploads/]'
	files dest uploads/photo=kept
	run 'back; deploy v1 >/dev/null 2>&1; cat dest/uploads/photo'
	run 'deploy v1 --force >/dev/null 2>&1; ls dest'
}

test_an_old_manifest_is_known_for_a_rollback() {
	local name
	files v1 app=v1 && release v1 'excludes: [/uploads/]'
	files v2 app=v2 && release v2
	files v3 app=v3 && release v3 'excludes: [/uploads/]'
	for name in v1 v2 v3; do deploy $name; done
	files dest uploads/photo=kept
	run 'deploy v1 >/dev/null 2>&1; deploy v2 >/dev/null 2>&1; cat dest/app dest/uploads/photo'
}

test_a_release_that_failed_at_first_is_still_the_newer_one() {
	files v1 app=v1 && release v1
	files v2 app=v2 && release v2 'excludes: [/uploads/]' "commands: {pre: [test -e $WORK/mended]}"
	deploy v2 || true
	deploy v1
	touch mended
	deploy v2
	files dest uploads/photo=kept
	run 'deploy v1 >/dev/null 2>&1; cat dest/app dest/uploads/photo'
}

test_a_rollback_that_fails_and_is_undone_keeps_what_later_releases_exclude() {
	files v1 app=v1 && release v1 'rollback: auto' "commands: {post: [test ! -e $WORK/broken]}"
	deploy v1
	ship v2
	ship v3 'excludes: [/uploads/]'
	files dest uploads/photo=kept
	touch broken
	run 'back; deploy v1 2>/dev/null | jq -r .status; cat dest/app dest/uploads/photo'
}

test_a_link_that_was_moved_by_hand_says_what_is_live() {
	local name dirs
	for name in v1 v2 v3; do ship $name 'sync_strategy: symlink'; done
	dirs=(dest/releases/*)
	ln -sfn "${dirs[1]#dest/}" dest/current
	run 'st-history dest --json | jq .live | xargs'
	ship bad4 'sync_strategy: symlink' 'rollback: auto'
	run 'cat dest/current/app # where the automatic rollback went'
	ln -sfn "${dirs[2]#dest/}" dest/current
	run 'back dest/current'
}

test_nothing_is_live_in_an_emptied_dest() {
	ship v1
	ship v2 'excludes: [/var/log/]'
	files dest var/log/today=1
	run 'st-history dest --json | jq .live | xargs'
	rm dest/app
	run 'st-history dest --json | jq .live | xargs'
	run 'back; cat dest/var/log/today'
}

test_id_with_two_archives_behind_one_manifest() {
	local name
	printf '%s\n' "src: 'file://$WORK/{{ must_env \"BUILD\" }}.tar.gz'" "checksum: '{{ must_env \"SUM\" }}'" \
		"dest: $WORK/dest" 'commands: {post: [test $BUILD != bad]}' >web.yml
	for name in one two bad; do
		files $name app=$name
		tar czf $name.tar.gz -C $name .
		BUILD=$name SUM=$(sha256sum $name.tar.gz | cut -c-64) deploy web || true
		sha256sum $name.tar.gz | cut -c-12 >$name.id
		scrub "$(cat $name.id)" "<$name>"
	done
	export BUILD=any
	sha256sum web.yml | cut -c-12 >web.id
	run 'st-history dest --id "$(cat web.id)" >/dev/null'
	run 'st-history dest --id "$(cat web.id)/$(cat one.id)" | st-apply 2>/dev/null >&2; cat dest/app'
	run 'st-history dest --id "$(cat two.id)" | st-apply 2>/dev/null >&2; cat dest/app'
	run 'st-history dest --id "$(cat web.id)/$(cat bad.id)" >/dev/null'
	{ cat web.yml && echo '# edited'; } >edited.yml
	BUILD=two SUM=$(sha256sum two.tar.gz | cut -c-64) deploy edited
	run 'st-history dest --id "$(cat two.id)" >/dev/null'
}

run_tests
