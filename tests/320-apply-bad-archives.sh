#!/usr/bin/env bash
# st-apply: a bad archive fails before pre, and leaves dest and all around it alone.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/judge.sh
. "$TESTS/lib/judge.sh"

# refuse ARCHIVE [FLAG...]
refuse() {
	[ -d dest ] || { files . dest/live=live outside/secret=secret && touch -d @1 dest outside; }
	manifest "$1" 'commands: {pre: [touch ran]}' >"$1.yml"
	st-verify <"$1.yml" >"$1.job" 2>/dev/null
	{ describe dest && describe outside; } >before
	run "st-apply <$1.job${2:+ ${*:2}} >/dev/null"
	{ describe dest && describe outside; } | diff before - || fail "$1 changed something"
	[ -z "$(find . -name ran -o -name '.stretcher-*')" ] || fail "$1 ran pre, or left staging behind"
}

# craft FILE ENTRY...: each ENTRY is name, name/, name->symlink or name=>hardlink.
craft() {
	need python3
	python3 - "$@" <<'PYTHON'
import sys, tarfile
with tarfile.open(sys.argv[1], "w") as archive:
    for spec in sys.argv[2:]:
        entry = tarfile.TarInfo(spec)
        for arrow, kind in ("->", tarfile.SYMTYPE), ("=>", tarfile.LNKTYPE):
            if arrow in spec:
                (entry.name, entry.linkname), entry.type = spec.split(arrow), kind
        if spec.endswith("/"):
            entry.type = tarfile.DIRTYPE
        archive.addfile(entry)
PYTHON
}

test_nothing_to_deploy() {
	: >empty
	tar -cf no-entries -T /dev/null
	craft only-directories a/ a/b/
	for name in empty no-entries only-directories; do refuse $name; done
}

test_cut_short() {
	files v1 a=a b=b
	tar --sort=name -cf whole -C v1 .
	head -c 1536 whole >between-entries
	head -c 1026 whole >after-content
	head -c 1600 whole >in-a-header
	gzip <after-content >cut-then-packed
	for name in gzip bzip2 xz zstd; do $name <whole | head -c -4 >"cut-$name"; done
	for name in between-entries after-content in-a-header cut-*; do refuse "$name"; done
}

test_a_whole_stream_needs_no_end_blocks() {
	files v1 a=a b=b
	tar --sort=name -c -C v1 . | head -c 2560 >no-end
	for name in gzip bzip2 xz zstd; do
		$name <no-end >packed
		DEST=$WORK/$name.dest manifest packed >m.yml
		run "apply m.yml 2>/dev/null; diff -r v1 $name.dest"
	done
}

test_corrupt() {
	files v1 a=a
	tar -c -C v1 . | gzip | head -c -8 >bad-crc
	printf 12345678 >>bad-crc
	seq 1000 >text
	echo hello | gzip >short-text
	printf 'PK\003\004rest' >zip
	for name in bad-crc text short-text zip; do refuse $name; done
}

test_changed_after_it_was_verified() {
	files v1 a=a
	files v2 a=b
	release v1
	release v2
	st-verify <v1.yml >job
	cat v2.tar.gz >"$(jq -r .archive.path job)"
	run 'st-apply <job >/dev/null; ls dest'
}

test_entries_that_would_leave_dest() {
	craft dotdot ok ../outside/secret
	craft inner-dotdot a/../../outside/new
	craft through-symlink 'link->../outside' link/secret
	craft through-absolute-symlink "link->$WORK/outside" link/new
	craft hard-link-up 'x=>../outside/secret'
	craft hard-link-absolute "x=>$WORK/outside/secret"
	craft hard-link-through-symlink 'link->../outside' 'x=>link/secret'
	craft symlink-for-dest '.->outside'
	craft directory-becomes-symlink d/ d/f 'd->../outside' d/secret
	scrub "\"${WORK#/}/" '"<work>/'
	for name in dotdot inner-dotdot through-symlink through-absolute-symlink hard-link-up hard-link-absolute \
		hard-link-through-symlink symlink-for-dest directory-becomes-symlink; do refuse $name; done
}

test_a_later_entry_replaces_a_symlink_and_not_its_target() {
	files outside secret=secret
	craft twice.tar "f->$WORK/outside/secret" f "d->$WORK/outside" d/ d/new
	manifest twice.tar >m.yml
	run 'apply m.yml; cat outside/*; find dest -printf "%y %p\n" | sort'
}

test_limits() {
	mkdir v1 && truncate -s 3M v1/big
	tar -Sczf large -C v1 .
	craft many a b c d
	craft implied a/b/c/d/e
	ln v1/big v1/twin && tar -czf linked -C v1 .
	tar -c -C v1 . | zstd --long=30 >wide-zstd
	tar -c -C v1 . | xz --lzma2=dict=192MiB,mf=hc3 >wide-xz
	refuse large --max-unpacked 2MiB
	refuse linked --max-unpacked 2MiB
	refuse many --max-entries 3
	refuse implied --max-entries 3
	refuse wide-zstd
	refuse wide-xz
	run 'st-apply --max-entries 4 <many.job | jq -r .status'
}

run_tests
