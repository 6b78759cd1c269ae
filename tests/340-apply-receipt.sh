#!/usr/bin/env bash
# st-apply: a repeated release is confirmed without its archive, and drift is still repaired.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/judge.sh
. "$TESTS/lib/judge.sh"

# deployed [LINE...]: deploys enough files for a receipt. The job "blind" is the same, but
# with an archive of noise, so it succeeds only where the archive is not read.
deployed() {
	local i
	for i in {1..70}; do files v1 "d$((i % 3))/$i=file $i"; done
	files v1 'link->d0' rules='*.pid'
	find v1 -exec touch -h -d @1000 {} +
	release v1 'exclude_from: rules' "$@"
	st-verify <v1.yml >job
	head -c 1000 /dev/zero | tr '\0' x >noise
	jq -c '.archive.path = env.WORK + "/noise"' job >blind
	st-apply <job
}

status() { st-apply <"$1" 2>/dev/null | jq -r .status || true; }

test_the_archive_is_not_read_and_hooks_still_run() {
	deployed 'commands: {pre: ["true"], post: ["true"]}'
	files dest stray=x d1/app.pid=1
	chmod 700 dest/d2
	run 'st-apply <blind >/dev/null'
	rm dest/d1/app.pid && touch -d @1000 dest/d1
	diff <(describe v1) <(describe dest)
}

test_every_kind_of_drift_is_repaired() {
	local drift
	deployed
	for drift in 'echo "file X" >dest/d1/1; touch -d @1000 dest/d1/1' 'chmod 600 dest/d1/1' 'touch dest/d1/1' 'rm dest/d1/1' \
		'ln -sfn d1 dest/link; touch -hd @1000 dest/link' 'mv dest/d1 d; ln -s ../d dest/d1' 'mv dest/d1/1 t; mv dest/d1/4 dest/d1/1; mv t dest/d1/4' \
		'truncate -s -1 state/dests/*.receipt' 'printf xx | dd of="$(echo state/dests/*.receipt)" bs=1 seek=99 conv=notrunc'; do
		eval "$drift"
		echo "$drift: $(status blind), $(status job), $(status blind)" >>"$TRANSCRIPT"
		diff <(describe v1) <(describe dest)
	done
}

test_a_write_by_post_is_not_vouched_for() {
	deployed 'commands: {post: ["echo file X >dest/d1/1; touch -d @1000 dest/d1/1"]}'
	run 'st-apply <job >/dev/null'
}

test_other_rules_need_the_archive() {
	deployed
	jq -c '.manifest.excludes = ["d0/"]' blind >other
	# With the same rules, the receipt is enough. So only the new rule can make st-apply read the noise.
	[ "$(status blind)" = deployed ]
	run 'status other'
	st-apply <other >failure || true
	[[ $(jq -r .error.message failure) == "checksum mismatch: "*"archive is $(sha256 noise)" ]]
	# The rule itself is valid: with the real archive it deploys, and protects what it names.
	files dest d0/stray=kept
	jq -c '.manifest.excludes = ["d0/"]' job >other
	[ "$(status other)" = deployed ]
	[ -e dest/d0/stray ]
}

test_the_receipt_goes_with_its_dest() {
	deployed
	run 'ls state/dests | cut -d. -f2'
	rm -r dest
	files v2 app=a
	DEST=$WORK/other release v2
	apply v2.yml
	run 'ls state/dests | cut -d. -f2'
}

# repack: packs v1 with st-pack, and verifies it into job.
repack() {
	rm -rf out
	echo "dest: $WORK/dest" >deploy.yml
	st-pack v1 --manifest deploy.yml --to "file://$WORK/out/" --out out --base none >/dev/null
	cat out/*.yml >packed.yml
	st-verify <packed.yml >job
}

test_drift_is_repaired_in_members_that_two_releases_share() {
	local i
	for i in {1..90}; do files v1 "d$((i % 3))/$i=$(seq "$i" 900)"; done
	find v1 -exec touch -h -d @1000 {} +
	repack
	st-apply <job
	files v1 d2/50=changed
	repack
	printf X | dd of=dest/d1/1 conv=notrunc
	touch -d @1000 dest/d1/1
	rm dest/d0/3
	run 'st-apply <job >/dev/null'
	diff <(describe v1) <(describe dest)
}

run_tests
