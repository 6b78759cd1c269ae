#!/usr/bin/env bash
# A second fault during recovery: full disks, and deploys that were killed. Nothing may be lost.
if [ -z "${PRIVATE_MOUNTS:-}" ] && unshare --mount true 2>/dev/null; then
	PRIVATE_MOUNTS=1 exec unshare --mount "$0" "$@"
fi
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"

# small_disk DIR SIZE
small_disk() {
	[ -n "${PRIVATE_MOUNTS:-}" ] || skip "needs a mount namespace"
	mkdir -p "$1"
	mount -t tmpfs -o "mode=755,size=$2" tmpfs "$1"
	defer "umount -l '$WORK/$1'"
}

fill() { cat /dev/zero >"$1/filler" 2>/dev/null || true; }

# named NAME [LINE...]: a release whose id the transcript shows as NAME.
named() {
	files "$1" "version=$1"
	release "$@"
	scrub "$(sha256 "$1.yml" | cut -c-12)" "<$1>"
}

# heavy NAME [LINE...]: a release of the symlink strategy that takes 500 kB, packed or not.
heavy() {
	mkdir "$1" && head -c 500000 /dev/urandom >"$1/blob"
	named "$1" 'sync_strategy: symlink' "${@:2}"
}

DIE='kill -KILL $PPID'
outcomes() { st-history "${1:-dest}" --json | jq -r '"\(.release) \(.status) \(.error // "")" | rtrimstr(" ")'; }
go_back() { st-history "${DEST:-dest}" --previous 2>/dev/null | st-apply 2>/dev/null | jq -r .status; }
made_room() { deploy "$@" 2>&1 | grep -o 'st-[a-z]*: warning: the disk is full.*\|deployed release\|no space left on device'; }

test_going_back_after_a_kill_in_post_keeps_uploads() {
	named v1 && deploy v1
	named v2 'excludes: [/uploads/]' "commands: {post: ['mkdir dest/uploads; echo kept >dest/uploads/photo; $DIE']}"
	deploy v2 || true
	run 'go_back; cat dest/version dest/uploads/photo; outcomes'
}

test_two_kills_in_a_row_keep_what_the_first_release_protected() {
	named v1 && deploy v1
	named v2 'excludes: [/uploads/]' "commands: {post: ['mkdir dest/uploads; echo kept >dest/uploads/photo; $DIE']}"
	named v3 'excludes: [/logs/]' "commands: {pre: ['$DIE']}"
	deploy v2 || deploy v3 || true
	run 'go_back; cat dest/version dest/uploads/photo; outcomes'
}

test_the_state_disk_fills_during_post() {
	small_disk state 64k
	export STRETCHER_STATE_DIR=$WORK/state
	named v1 'excludes: [/logs/]' && deploy v1
	named v2 'excludes: [/uploads/]' \
		"commands: {post: ['mkdir dest/uploads; echo kept >dest/uploads/photo; cat /dev/zero >state/filler; true']}"
	deploy v2
	run 'go_back; cat dest/version dest/uploads/photo'
	rm state/filler
	run 'go_back; cat dest/version dest/uploads/photo'
}

test_new_excludes_that_cannot_be_stored_change_nothing() {
	small_disk state 64k
	export STRETCHER_STATE_DIR=$WORK/state
	named v1 'excludes: [/logs/]' && deploy v1
	named v2 'excludes: [/uploads/]' 'commands: {pre: [echo pre ran]}'
	named v3 'excludes: [/logs/]'
	fill state
	run 'deploy v2 2>&1 | grep -A1 "pre ran\|store the" | sed "s/save state: .*: no/no/"; cat dest/version'
	run 'deploy v3 2>/dev/null; cat dest/version'
}

test_a_deploy_to_another_dest_records_the_interrupted_one() {
	DEST=$WORK/releases/1 named v1 'sync_strategy: mv' "commands: {post: ['test -e again || $DIE']}"
	DEST=$WORK/releases/2 named v2 'sync_strategy: mv'
	deploy v1 || deploy v2
	run 'outcomes releases/1'
	touch again
	run 'deploy v1 2>/dev/null; outcomes releases/1'
}

test_a_run_that_gives_up_leaves_the_claim_of_the_interrupted_one() {
	named v1 && deploy v1
	named v2 "commands: {post: ['$DIE']}"
	deploy v2 || true
	local history=("$STRETCHER_STATE_DIR"/dests/*.json)
	sed -i 's/^{"version":1/{"version":99/' "${history[0]}"
	! deploy v1 || fail "it read a later version's state"
	sed -i 's/^{"version":99/{"version":1/' "${history[0]}"
	run 'go_back; outcomes'
}

test_failed_releases_give_way_to_a_good_one() {
	local n
	small_disk disk 4m
	export STRETCHER_CACHE_DIR=$WORK/disk/cache DEST=$WORK/disk/app
	heavy v1 && deploy v1
	files disk/app/releases foreign/file=kept
	for n in 1 2 3 4 5 6; do
		heavy "bad$n" 'commands: {pre: ["false"]}'
		deploy "bad$n" 2>>log || true
	done
	run 'grep -c "pre hook 1 (false): exit" log'
	heavy v2
	fill disk
	run 'made_room v2; go_back; cat disk/app/current/version disk/app/releases/foreign/file'
}

test_old_good_releases_go_last_and_the_rollback_target_never() {
	local n
	small_disk disk 5m
	export STRETCHER_CACHE_DIR=$WORK/disk/cache DEST=$WORK/disk/app
	for n in 1 2 3 4; do heavy "v$n" && deploy "v$n"; done
	heavy v5
	fill disk
	run 'made_room v5; cat disk/app/releases/*/version'
	mkdir huge && head -c 5000000 /dev/zero >huge/blob && named huge 'sync_strategy: symlink'
	run 'made_room huge; cat disk/app/releases/*/version; go_back; cat disk/app/current/version'
}

test_a_full_disk_costs_no_release_on_another() {
	local n
	small_disk cache 1800k
	export STRETCHER_CACHE_DIR=$WORK/cache
	for n in 1 2 3; do heavy "v$n" && deploy "v$n"; done
	heavy v4
	run 'made_room v4; cat dest/releases/*/version'
}

test_going_back_on_a_full_disk_takes_the_directory_that_is_there() {
	small_disk disk 2m
	export DEST=$WORK/disk/app
	heavy v1 'shared: [log/]' && deploy v1
	heavy bad 'shared: [log/]' 'commands: {post: ["false"]}'
	deploy bad || true
	fill disk
	mv disk/app/releases/*-"$(sha256 v1.yml | cut -c-12)"/version disk/aside
	run 'go_back; cat disk/app/current/version'
	mv disk/aside "$(echo disk/app/releases/*-"$(sha256 v1.yml | cut -c-12)")/version"
	run 'go_back; cat disk/app/current/version'
}

test_a_full_disk_spares_the_release_that_was_chosen_by_hand() {
	local n
	small_disk disk 4m
	export DEST=$WORK/disk/app
	for n in 1 2 3 4; do heavy "v$n" && deploy "v$n"; done
	ln -sfn "$(dirname "$(grep -l v1 "$DEST"/releases/*/version)")" disk/app/current
	named bad 'sync_strategy: symlink' 'commands: {post: ["false"]}'
	deploy bad || true
	named worse 'sync_strategy: symlink' 'rollback: auto' "commands: {post: ['grep -q v1 disk/app/current/version']}"
	fill disk
	run 'made_room worse; cat disk/app/current/version'
}

test_a_deploy_that_began_on_a_full_state_disk_is_not_forgotten() {
	small_disk state 64k
	export STRETCHER_STATE_DIR=$WORK/state
	named v1 && named v2 && named v3
	deploy v1 && deploy v2
	fill state
	deploy v3
	rm state/filler
	run 'go_back; cat dest/version; outcomes'
}

test_old_archives_give_way_to_a_lock_when_inodes_run_out() {
	local n
	small_disk disk 1m,nr_inodes=60
	export STRETCHER_STATE_DIR=$WORK/disk/state STRETCHER_CACHE_DIR=$WORK/disk/cache
	for n in 1 2 3 4 5; do named "v$n" && deploy "v$n"; done
	touch disk/filler{1..60} 2>/dev/null || true
	run 'go_back; cat dest/version'
}

run_tests
