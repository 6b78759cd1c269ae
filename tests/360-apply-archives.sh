#!/usr/bin/env bash
# st-apply: owners that cannot be set, changes that leave no trace in a file's times, and names that imitate the log.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/judge.sh
. "$TESTS/lib/judge.sh"

# owned_job NAME UID:GID [LINE...]: writes NAME.job, which deploys the directory v1 with that owner.
owned_job() {
	tar --sort=name --numeric-owner --owner="${2%:*}" --group="${2#*:}" -czf "$1.tar.gz" -C v1 .
	manifest "$1.tar.gz" 'commands: {pre: [touch ran]}' "${@:3}" | st-verify >"$1.job" 2>/dev/null
}

owners() { find "$@" -printf '%M %U:%G %p\n' | sort -k 3; }

need_user_namespace() {
	need_root
	unshare -Ur true || skip "cannot make a user namespace"
}

test_a_user_namespace_without_the_owner() {
	need_user_namespace
	files v1 app=one
	owned_job user 1234:0
	owned_job group 0:1234
	owned_job link 1234:0 'sync_strategy: symlink'
	for name in user group; do run "unshare -Ur st-apply <$name.job >/dev/null"; done
	scrub 'releases/[0-9][^/]*' 'releases/<name>'
	run 'unshare -Ur st-apply <link.job >/dev/null'
	run 'ls -d ran dest'
	run 'unshare -Ur st-apply --no-owners <user.job >/dev/null; owners dest'
	rm ran
	# Now only owners differ, which the commit would change in place.
	run 'unshare -Ur st-apply <user.job >/dev/null; ls -A . | grep -e ran -e stage'
	owned_job root 0:0
	chown 1234 dest
	run 'unshare -Ur st-apply <root.job >/dev/null; ls ran'
}

test_root_without_the_capability() {
	need_root
	need setpriv
	files v1 'link->app'
	owned_job v1 1234:1234
	run 'setpriv --bounding-set -chown --inh-caps -chown st-apply <v1.job >/dev/null; ls ran'
}

test_an_id_out_of_range() {
	need_root
	need python3
	python3 - <<'PYTHON'
import tarfile
with tarfile.open("v1.tar", "w", format=tarfile.GNU_FORMAT) as archive:
    entry = tarfile.TarInfo("app")
    entry.uid, entry.gid = 1 << 32, -2
    archive.addfile(entry)
PYTHON
	manifest v1.tar >v1.yml
	run 'deploy v1 2>&1 | tail -n 3'
	run 'deploy v1 --no-owners 2>/dev/null; owners dest'
}

test_no_owners_keeps_modes_but_makes_nothing_setuid_root() {
	need_root
	files v1 app=one tmp/ same=one
	chmod 6775 v1/app && chmod 3777 v1/tmp
	head -c 300000 /dev/urandom >v1/enough-for-a-receipt
	owned_job v1 1234:1234
	run 'STRETCHER_NO_OWNERS=true st-apply <v1.job >/dev/null; owners dest'
	chown 7:7 dest/same
	run 'st-apply --no-owners --dry-run --exit-code <v1.job >/dev/null'
	run 'st-apply <v1.job >/dev/null; owners dest'
}

# On tmpfs, a page that has been read through a shared mapping can be written without a change of times.
mapped_write() {
	python3 - "$1" <<'PYTHON'
import mmap, sys
with open(sys.argv[1], "r+b") as file, mmap.mmap(file.fileno(), 0) as page:
    page[0] = page[0] ^ 1
PYTHON
}

test_a_write_through_a_shared_mapping() {
	local strategy live i
	need python3
	MEMORY=$(mktemp -d /dev/shm/st-test.XXXXXX) || skip "needs /dev/shm"
	defer "rm -rf $MEMORY"
	scrub "$MEMORY" '<memory>'
	for i in {1..90}; do files v1 "d$((i % 3))/$i=$(seq "$i" 900)"; done
	for strategy in rsync symlink; do
		live=$MEMORY/$strategy
		printf 'dest: %s\nsync_strategy: %s\n' "$live" $strategy >deploy.yml
		[ $strategy = rsync ] || live+=/current
		# The second release shares most of its gzip members with the first.
		for i in 1 2; do
			files v1 "d2/50=release $i"
			st-pack v1 --manifest deploy.yml --to "file://$WORK/out/" --out out --base none >/dev/null
			cat out/*.yml | st-verify >"$i.job"
			rm -r out
		done
		st-apply <1.job
		for i in 1 2; do
			mapped_write "$live/d1/1"
			run "st-apply --dry-run <$i.job 2>&1 | grep '^[-+~]' # $strategy"
			st-apply --force <"$i.job"
			cmp v1/d1/1 "$live/d1/1"
		done
	done
}

test_names_cannot_forge_log_lines() {
	local indented=$'x\n    st-apply: deployed' hinted=$'y\nhint: run this\r\e[2J'
	files v1 "$indented=1" "$hinted=2"
	files dest "old $indented=1" "old $hinted=2"
	release v1 'excludes: ["*.keep"]'
	run 'apply v1.yml'
	rm "dest/$indented" "dest/$hinted"
	files dest "$indented/a.keep=1"
	run 'apply v1.yml'
	mv "dest/$indented" "dest/$hinted"
	run 'apply v1.yml'
	run 'st-history "$WORK/dest" | wc -l'
	tar -cf escapes.tar -C v1 --transform 's,^x,../x,' -P "$indented"
	manifest escapes.tar >escapes.yml
	run 'apply escapes.yml'
}

run_tests
