#!/usr/bin/env bash
# The symlink strategy on hosts that people and other tools have touched, and paths that become shared.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/judge.sh
. "$TESTS/lib/judge.sh"

# linked NAME [LINE...]: a release of the symlink strategy, whose file "app" holds its name.
linked() {
	files "$1" "app=$1"
	release "$1" 'sync_strategy: symlink' "${@:2}"
}

# checked NAME [LINE...]: the same with a rollback. It fails its health check if its name starts with "bad".
checked() {
	linked "$1" 'rollback: auto' 'commands: {post: ["cat $STRETCHER_RELEASE_DIR/app"]}' \
		'health: {command: "! grep -q bad dest/current/app", timeout: 2s, interval: 1s, stable: 0s}' "${@:2}"
}

# failing NAME [LINE...]: a release with a rollback, whose post hook fails until another release is live.
failing() { linked "$1" 'rollback: auto' "commands: {post: ['! grep -q $1 dest/current/app']}" "${@:2}"; }

quietly() { apply "$@" 2>/dev/null; }

# said FILE: deploys, and prints what st-apply says of shared paths.
said() { apply "$1" 2>&1 | grep -v 'downloaded\|switched\|pruned\|deployed release\|running'; }

# other_disk DIR: makes DIR a link to a directory on another filesystem, where no hard link reaches.
other_disk() {
	local disk
	disk=$(mktemp -d /dev/shm/st-test.XXXXXX) || skip "needs /dev/shm"
	defer "rm -rf '$disk'"
	mkdir -p "$(dirname "$1")" && ln -s "$disk" "$1"
}

test_a_failed_first_deploy_goes_back_to_capistranos_release() {
	files dest releases/20240101120000/app=capistrano "current->$WORK/dest/releases/20240101120000"
	checked bad
	linked good 'keep: 1'
	run 'apply bad.yml; readlink dest/current'
	run 'quietly good.yml; quietly good.yml; cat dest/releases/*/app'
}

test_what_was_live_outlasts_a_kill_and_may_be_outside_releases() {
	files . checkout/app=by-hand 'dest/current->../checkout'
	linked killed 'commands: {post: ["kill -9 $PPID"]}'
	failing bad
	quietly killed.yml || true
	run 'cat dest/current/app; apply bad.yml 2>&1 | tail -n 2 | sort; readlink dest/current'
}

test_a_link_moved_by_hand_counts_without_a_history_or_a_success() {
	linked v1 && linked v2 && failing bad && failing worse
	quietly v1.yml && quietly v2.yml
	ln -sfn "$(dirname "$(grep -l v1 "$WORK"/dest/releases/*/app)")" dest/current
	rm -r state
	run 'quietly bad.yml; cat dest/current/app'
	ln -sfn "$(dirname "$(grep -l bad "$WORK"/dest/releases/*/app)")" dest/current
	run 'quietly worse.yml; cat dest/current/app'
}

test_directories_that_are_moved_and_leave_a_link() {
	local moved keep=('shared: [var/log/]' 'keep: 2')
	linked v1 "${keep[@]}" && linked v2 "${keep[@]}" && failing bad "${keep[@]}"
	for moved in dest dest/releases dest/shared dest/shared/var dest/shared/var/log; do
		rm -rf dest disk state && mkdir -p disk/2
		quietly v1.yml && quietly v2.yml
		echo data >dest/current/var/log/a
		mv "$moved" disk/2/moved && ln -s "$WORK/disk/2/moved" "$moved"
		run ": $moved"'; { quietly bad.yml; cat dest/current/{app,var/log/a}
st-history dest --previous | st-apply | jq -r .status; cat dest/releases/*/app; ls -A dest/; } 2>/dev/null | xargs'
	done
}

test_root_follows_a_users_link_only_to_that_users_directory() {
	need_root
	files . dest/shared/ roots/ users/ 'dest/shared/var->../../roots'
	chown -h 65534:65534 dest/shared dest/shared/var users
	linked v1 'shared: [var/log/]'
	run 'said v1.yml; ls roots'
	ln -sfn ../../users dest/shared/var && chown -h 65534 dest/shared/var
	run 'said v1.yml; ls users'
	rm -r dest/releases dest/current && ln -s ../roots dest/releases && chown -h 65534 dest dest/releases
	run 'said v1.yml; ls roots'
}

test_a_users_link_to_a_data_disk_stops_only_writes() {
	need_root
	files . dest/ disk/log/a=data 'dest/shared->../disk'
	chown -h 65534:0 dest dest/shared && chgrp 4242 disk
	files v1 log/seed=archive
	linked v1 'shared: [log/]' && linked v2 'shared: [log/, tmp/]'
	run 'said v1.yml; ls dest/current/log/'
	run 'chmod 1777 disk; said v2.yml; ls disk'
	run 'chmod -t disk; quietly v2.yml; ls disk'
	rmdir disk/tmp && chmod 775 disk && chgrp "$(id -g 65534)" disk
	run 'quietly v2.yml; ls disk'
}

test_a_dest_mode_that_is_given_is_not_widened() {
	linked v1 'dest_mode: 0755'
	install -d -m 2775 dest
	run '(umask 002 && quietly v1.yml && quietly v1.yml --dry-run --exit-code) && stat -Lc "%a %n" dest dest/current'
}

test_a_change_that_keeps_size_and_times_is_carried_over() {
	other_disk dest/shared
	linked v1 'keep: 1'
	linked v2 'keep: 1' 'shared: [data/]' 'commands:' \
		'  pre: ["cd dest/current/data; echo pre >a; touch -d @1 a"]' \
		'  post: ["cd dest/releases/*/.stretcher-carried-data; echo end >b; touch -d @1 b"]'
	quietly v1.yml
	files dest/current data/a=old data/b=old && touch -d @1 dest/current/data/*
	run 'said v2.yml; cat dest/current/data/{a,b} dest/shared/.stretcher-kept/*/data/b'
}

test_directories_take_the_group_of_a_setgid_parent() {
	need_root
	files v1 lib/a=a uploads/logo=l
	linked v1 'shared: [tmp/pids/, uploads/]'
	install -d -m 2775 -g 4242 dest
	run '(umask 002 && quietly v1.yml && quietly v1.yml --dry-run --exit-code) &&
stat -Lc "%a %g %n" dest dest/{releases,shared,current,current/{lib,tmp,tmp/pids,uploads}}'
	rm -r dest state cache && give_to_user && install -d -m 2775 -g 4242 dest
	run '(umask 002 && AS="setpriv --reuid=65534 --regid=65534 --groups=4242" quietly v1.yml) &&
stat -Lc "%a %g %n" dest/{releases,shared,current,current/{app,lib,tmp/pids,uploads}}'
}

# becomes_shared: the service writes before the deploy, during pre, and after the switch through an open file.
becomes_shared() {
	files v1 data/
	linked v1 'keep: 1'
	files v2 data/old=archive data/new=archive
	linked v2 'keep: 1' 'shared: [data/, db]' 'commands:' '  post: ["echo 3 >&7"]' \
		'  pre: ["cd dest/current; echo 2 >&7; echo pre >data/sub/b; rm data/gone; echo new >x; mv x db"]'
	sed -i 's|echo \([23]\) >&7|echo \1 >>/proc/'$BASHPID'/fd/7|' v2.yml
	quietly v1.yml
	files dest/current data/old=app data/sub/a=app data/gone=app data/log=1 db=old 'data/link->sub/a'
	exec 7>>dest/current/data/log
	run 'said v2.yml; ls dest/releases | wc -l; cd dest/current; grep -R . data/ db | sort'
}

test_a_path_that_becomes_shared_is_carried_over() { becomes_shared; }

test_it_is_carried_over_to_another_disk() {
	other_disk dest/shared
	becomes_shared
}

test_both_releases_see_the_data_after_a_rollback_or_a_kill() {
	other_disk dest/shared
	linked v1
	linked killed 'shared: [data/]' 'commands: {pre: ["kill -9 $PPID"]}'
	linked bad 'shared: [data/]' 'rollback: auto' \
		'commands: {post: ["echo bad >dest/current/data/b; false"], rollback: ["true"]}'
	linked v2 'shared: [data/]' 'keep: 1'
	quietly v1.yml
	files dest/current data/a=first
	quietly killed.yml || true
	files dest/current data/a=rewritten
	run 'quietly bad.yml; cat dest/current/{app,data/*}'
	files dest/current data/c=after
	run 'quietly v2.yml; cat dest/current/{app,data/*}; ls -A dest/shared/'
}

test_a_kill_at_any_rename_loses_nothing() {
	local n=0 status=
	need strace
	other_disk disk
	linked v1 'keep: 1' && linked v2 'keep: 1' 'shared: [data/]'
	st-verify <v1.yml >v1.job && st-verify <v2.yml >v2.job
	# strace counts for each thread, so this goes on until a run is left alone.
	while [ "$status" != deployed ]; do
		rm -rf dest state disk/* disk/.s* && mkdir dest && ln -s ../disk dest/shared
		st-apply --no-fsync <v1.job
		files dest/current data/a=1 data/sub/b=2
		((++n < 40)) || fail 'no run was left alone'
		status=$(strace -fo /dev/null -e trace=/^rename -e inject=/^rename:signal=KILL:when=$n \
			st-apply --no-fsync <v2.job | jq -r .status)
		echo 3 >>dest/current/data/a
		st-apply --no-fsync <v2.job
		echo "$(cat dest/current/data/{a,sub/b} | xargs); $(find disk/ -mindepth 1 | sort | xargs)" >>outcomes
	done
	run 'sort -u outcomes; [ "$(wc -l <outcomes)" -gt 1 ]'
}

test_hooks_may_change_the_modes_of_all_in_shared() {
	other_disk dest/shared
	linked v1 'keep: 1'
	linked v2 'keep: 1' 'shared: [data/]' 'commands:' \
		'  pre: ["chmod -R g+w dest/shared/; echo pre >dest/current/data/a"]' \
		'  post: ["chmod -R g+w dest/shared/; cd dest/releases/*/.stretcher-carried-data; echo late >b"]'
	quietly v1.yml
	files dest/current data/a=first
	run 'said v2.yml; cat dest/current/data/*; ls -A dest/shared/'
}

test_a_file_that_both_sides_have_is_saved() {
	linked v1
	linked v2 'shared: [data/]' 'keep: 1'
	quietly v1.yml
	files dest current/data/a=release shared/data/a=shared
	run 'said v2.yml; cat dest/current/data/a dest/shared/.stretcher-kept/*/data/a'
}

test_a_later_archive_adds_what_is_missing() {
	files v1 data/a=v1 data/same=same
	files v2 data/a=v2 data/same=same data/sub/b=v2
	linked v1 'shared: [data/]' && linked v2 'shared: [data/]'
	quietly v1.yml
	run 'deploy v2 --dry-run 2>&1 | grep shared/'
	run 'said v2.yml'
	tree dest/shared
}

test_files_are_counted_against_the_release_before() {
	files v1 same=1 touched=1 edited=1 mode=1 gone/a=1 gone/b=1 'link->same' 'moved->same'
	files v2 same=1 touched=1 edited=2 mode=1 new=1 'link->same' 'moved->new'
	touch -d @1 v[12]/{same,edited} v1/touched && chmod +x v2/mode
	linked v1 'shared: [log/]' && linked v2 'shared: [log/]'
	quietly v1.yml
	run 'apply v2.yml --dry-run 2>&1 | grep -o "[0-9]* to add.*"; apply v2.yml 2>&1 | grep -o "[0-9]* added.*"'
}

run_tests
