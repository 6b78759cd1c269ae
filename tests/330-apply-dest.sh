#!/usr/bin/env bash
# st-apply: mounts, permissions and full disks. What can be known fails before pre.
if [ -z "${PRIVATE_MOUNTS:-}" ] && unshare --mount true 2>/dev/null; then
	PRIVATE_MOUNTS=1 exec unshare --mount "$0" "$@"
fi
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/judge.sh
. "$TESTS/lib/judge.sh"
# shellcheck source=tests/lib/mounts.sh
. "$TESTS/lib/mounts.sh"

# refuse: deploying v1 must fail, before pre and with dest unchanged.
refuse() {
	release v1 'commands: {pre: [echo pre ran]}'
	describe dest >before
	run 'apply v1.yml'
	describe dest | diff before -
	[ -z "$(find . -name '.stretcher-*')" ] || fail "staging was left behind"
}

test_dest_is_a_mount_point() {
	mount_tmpfs dest
	files dest old=x
	files v1 app=one lib/a=a
	touch -d @7 v1
	release v1
	run 'apply v1.yml; stat -c %Y dest'
	tree dest
}

test_pre_mounts_over_dest_or_unmounts_it() {
	need_mounts
	files dest app=one
	files v1 app=one
	release v1 'commands: {pre: [mount -t tmpfs tmpfs dest]}'
	run 'apply v1.yml; ls -A dest'
	files v1 app=two
	release v1 'commands: {pre: [umount dest]}'
	run 'apply v1.yml'
	tree dest
}

test_deletion_enters_no_mount_and_follows_no_symlink() {
	files . shared/upload=u elsewhere/f=f 'dest/link->../elsewhere' 'dest/lib->../elsewhere' dest/old/junk=j
	mount_at dest/old/bound --bind shared
	mount_tmpfs dest/data
	files dest/data mine=m config=old
	files v1 app=one data/config=new lib/g=g
	release v1
	run 'apply v1.yml; ls shared elsewhere'
	tree dest
}

test_a_mount_point_is_not_replaced() {
	files . dest/conf=old host.conf=host v1/conf=new
	mount_at dest/conf --bind host.conf
	refuse
}

test_a_file_linked_from_outside_keeps_its_mode_there() {
	files . outside=same v1/app=same dest/
	ln outside dest/app
	chmod 600 outside
	release v1
	run 'apply v1.yml; stat -c "%a %h %n" outside dest/app'
}

test_full_disk() {
	mount_tmpfs dest 256k
	files dest app=old
	touch -d @1 dest
	mkdir v1 && head -c 400000 /dev/urandom >v1/app
	refuse
}

test_read_only_filesystem() {
	mount_tmpfs dest
	files dest app=one
	cp -a dest v1
	mount -o remount,ro dest
	chmod 600 v1/app
	refuse
	files v1 app=two
	refuse
}

test_immutable_file() {
	need chattr
	mount_tmpfs dest
	files . dest/app=one v1/app=two
	touch -d @1 dest
	chattr +i dest/app || skip "tmpfs has no immutable flag here"
	refuse
}

test_missing_permissions() {
	need_root
	files . dest/lib/a=old dest/junk/j=j v1/lib/a=new
	give_to_user
	chown 0 dest/lib
	AS=as_user refuse
	chown 65534 dest/lib && chown 0 dest/junk
	AS=as_user refuse
	chmod 1777 dest/junk && chown 0 dest/junk/j
	AS=as_user refuse
	rm -r dest/junk && chown 0 dest && chmod 777 dest
	AS=as_user refuse
}

test_closed_parent_stages_inside_dest() {
	need_root
	files . srv/dest/old=x v1/app=one
	DEST=$WORK/srv/dest release v1
	give_to_user
	chown 0 srv
	run 'AS=as_user apply v1.yml'
	tree srv
	rm -r srv/dest
	run 'AS=as_user apply v1.yml'
}

test_a_user_that_pre_adds_owns_its_files() {
	cp /etc/passwd passwd
	need_mounts
	files v1 app=one
	tar --owner=made-by-pre:4000 --group=0 -cf v1.tar -C v1 .
	manifest v1.tar 'commands: {pre: ["echo made-by-pre:x:4321:0::/:/bin/false >>passwd"]}' >v1.yml
	mount --bind passwd /etc/passwd # in this script's own mount namespace
	defer 'umount /etc/passwd'
	run 'apply v1.yml; stat -c %u dest/app'
}

test_dest_that_holds_the_state_or_the_cache() {
	files . v1/app=one dest/
	release v1
	export STRETCHER_STATE_DIR=$WORK/dest/var/state
	run 'apply v1.yml'
	release v1 'excludes: [/var/]'
	run 'apply v1.yml'
	export STRETCHER_CACHE_DIR=$WORK/dest/cache
	run 'apply v1.yml; ls dest'
}

test_dest_that_is_a_file() {
	files . v1/app=one dest=file
	release v1 'commands: {pre: [echo pre ran]}'
	run 'apply v1.yml; cat dest'
}

run_tests
