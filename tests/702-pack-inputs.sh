#!/usr/bin/env bash
# st-pack takes a tar, a zip or a single file as well as a directory, and can choose the owner.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/packing.sh
. "$TESTS/lib/packing.sh"

CORE=(archives_give_what_their_directory_gives single_files bad_inputs owner_covers_shared_directories)

# listing: the last archive's entries. Its times are written so that the harness does not scrub them.
listing() {
	tar tvf "$(packed .archive.path)" --full-time --quoting-style=literal | tr -s ' ' |
		sed -E 's/ ([0-9]{4})-(..)-(..) (..):(..):(..) / \1\2\3.\4\5\6 /'
}

owners() { (cd "$1" && find "${@:2}" -printf '%M %u:%g %p\n' | sort -k3); }
status() { packed .manifest_url | stretcher --json "$@" 2>log | jq -r .status; }
as_nobody() { setpriv --reuid nobody --regid nogroup --clear-groups "$@"; }

# same INPUT [FLAG...]: prints "same" if INPUT and the directory build give the same files, byte for byte.
same() {
	rm -rf of-dir of-input
	pack build --out of-dir "${@:2}" 2>dir.log && pack "$1" --out of-input "${@:2}" 2>input.log &&
		diff -r of-dir of-input && diff <(grep warning dir.log) <(grep warning input.log) && echo same
}

test_archives_give_what_their_directory_gives() {
	need zip zstd xz bzip2
	files build a/b=1 a.txt=2 a-b=3 empty/ 'link->a/b' 'gone->a.log' a.log=4 .env=5 'é=6' 'back\slash=7' \
		"$(printf 'n%.0s' {1..150})=8" rules=open open=9
	noise 1 300000 >build/large
	ln build/a.txt build/hard
	chmod 750 build/a.txt && chmod 555 build/a && chmod 666 build/open
	stamp build 1500000000
	printf '%s\n' "dest: $WORK/dest" 'exclude_from: rules' >deploy.yml
	for name in b.tar b.tar.gz b.tar.bz2 b.tar.xz b.tar.zst; do
		tar caf $name -C build .
		run "same $name --exclude '*.log'"
	done
	run 'cat input.log'
	tar czf no-extension --format pax -C build .
	cp b.tar.xz misnamed.zip
	ln -s b.tar.gz latest
	run 'same no-extension; same misnamed.zip; same latest; same - <b.tar.zst; same <(cat b.tar.bz2)'
	(cd build && zip -qry ../b.zip . && zip -qry -fz ../b64.zip . && zip -qry -Z bzip2 ../bz.zip .)
	cp b.zip artifact
	run 'same b.zip; same b64.zip; same bz.zip; same artifact; cat b.zip | same -'
}

test_mtimes_are_kept_across_kinds_of_input() {
	need zip
	files build same=1 changed=1
	stamp build 1500000000
	publish build
	files build changed=2
	stamp build 1400000000
	(cd build && zip -qr ../b.zip .)
	run 'pack b.zip && listing'
}

test_untidy_tars() {
	need git
	files build deep/er/file=old other=1
	stamp build 1500000000
	ln build/deep/er/file build/hard
	tar cf b.tar -C build deep/er/file hard
	rm build/deep/er/file && files build deep/er/file=newer ._notes=text
	printf '\0\5\26\7attributes' >build/._other
	stamp build 1600000000
	tar rf b.tar -C build deep/er/file other ._other ._notes
	run 'pack b.tar && listing && tar xOf "$(packed .archive.path)" ./deep/er/file ./hard'
	git -C build init -q && git -C build add other
	GIT_COMMITTER_DATE='1500000000 +0000' git -C build -c user.name=ci -c user.email=ci@example.com commit -qm first
	run 'git -C build archive --prefix web/ HEAD | pack - && listing'
}

test_untidy_zips() {
	need python3
	python3 - <<-'EOF'
		import struct, zipfile, zlib
		def write(path, system, entries):
		    with zipfile.ZipFile(path, "w") as z:
		        for name, content, extra in entries:
		            info = zipfile.ZipInfo(name, (2020, 1, 2, 3, 4, 6))
		            info.create_system, info.external_attr, info.extra = system, 0o644 << 16, extra
		            z.writestr(info, content)
		unicode = struct.pack("<HHBI", 0x7075, 8, 1, zlib.crc32(b"_")) + "日".encode()
		write("windows.zip", 0, [("bin\\run", "1", b""), ("empty\\", "", b""), ("cafX", "2", b""), ("_", "3", unicode)])
		data = open("windows.zip", "rb").read()
		open("windows.zip", "wb").write(data.replace(b"cafX", b"caf\x82"))
		write("mac.zip", 3, [("a/b", "1", b""), ("c", "2", b""), ("__MACOSX/a/._b", "\0\5\26\7", b"")])
		write("nested.zip", 3, [("build.tar.gz", "1", b"")])
	EOF
	run 'pack windows.zip && listing'
	run 'pack mac.zip && listing'
	run 'pack nested.zip'
}

test_single_files() {
	need zip
	files . server=binary dump.sql=select
	zip -q app.jar server
	cat app.jar >>server
	gzip dump.sql
	chmod 750 server
	ln -s server latest
	: >blank
	touch -d @1500000000 server app.jar dump.sql.gz blank
	scrub '0/0 \d\d+ ' '0/0 <size> '
	for name in server app.jar dump.sql.gz latest blank; do
		run "pack $name && listing && tar xOf \"\$(packed .archive.path)\" ./$name | cmp - $name"
	done
	publish server
	run 'status && cmp server dest/server && stat -c "%A %n" dest dest/*'
}

test_bad_inputs() {
	need zip
	files build a=1 sub/b=2 'link->/etc'
	noise 1 100000 >build/large
	tar czf whole.tgz -C build . && head -c 50000 whole.tgz >cut.tgz && head -c 20 whole.tgz >stub
	tar cf - -C build a sub/b | head -c 1024 >cut.tar || true
	tar czf empty.tgz -T /dev/null && cp empty.tgz empty
	tar cPf slip.tar -C build/sub ../a
	tar cf through.tar -C build --transform 's,^a$,link/a,' link a
	ln build/a build/hard && tar cf hard.tar -C build a hard && tar --delete -f hard.tar a
	(cd build && zip -q0 ../whole.zip large && zip -qP secret ../locked.zip a && cd sub && zip -q ../../slip.zip ../a)
	head -c 50000 whole.zip >cut.zip
	cp whole.zip flipped.zip && printf 'oops' | dd of=flipped.zip bs=1 seek=5000 conv=notrunc status=none
	{ printf 'PK\5\6' && head -c 18 /dev/zero; } >empty.zip
	echo '<html>Not Found</html>' >page.tar.gz
	: >zero.zip
	for name in cut.tgz stub cut.tar empty.tgz empty slip.tar through.tar hard.tar locked.zip slip.zip cut.zip \
		flipped.zip empty.zip page.tar.gz zero.zip; do
		run "pack $name"
	done
	run 'pack whole.zip --keep-owner'
	run 'pack build/a --exclude a'
	run 'pack -'
	run 'echo text | pack -'
	run 'find cache -type f'
}

test_the_secret_key_stays_out() {
	need minisign
	files build a=1
	minisign -GW -p key.pub -s build/key >/dev/null
	tar cf b.tar -C build .
	run 'pack b.tar --secret-key build/key && tar tf "$(packed .archive.path)"'
	run 'pack build/key --secret-key build/key'
}

test_a_signal_ends_the_wait_for_a_pipe() {
	mkfifo pipe
	echo "dest: $WORK/dest" >deploy.yml
	spawn log st-pack pipe --manifest deploy.yml --to "file://$WORK/store"
	local pid=$!
	exec 3>pipe
	echo start >&3
	kill "$pid"
	wait "$pid" || echo "exit $?" >>log
	run 'grep -v "^{" log; find cache -type f'
}

test_needs_no_root() {
	need_root
	need setpriv
	files build closed/secret=1 setuid=2
	mknod build/null c 1 3
	chown -R daemon:54321 build && chmod 4755 build/setuid && chmod 0 build/closed/secret build/closed
	stamp build 1500000000
	tar cf b.tar -C build .
	pack build --keep-owner --out of-dir 2>log
	install -d -o nobody of-input
	run 'as_nobody st-pack b.tar --manifest deploy.yml --to "file://$WORK/store" --keep-owner --out of-input >/dev/null'
	run 'diff -r of-dir of-input && listing'
	run 'same b.tar; cat input.log'
}

test_owner_flag() {
	files build a=1 'link->a' setuid=2
	chmod 4755 build/setuid
	stamp build 1500000000
	run 'pack build --owner app:web && listing'
	run 'pack build/a --owner 1234:root && listing'
	for owner in app app: a:b:c -1:-1 4294967295:0 'app: web' "$(printf 'n%.0s' {1..32}):web"; do
		run "pack build --owner='$owner'"
	done
	run 'pack build --owner app:app --keep-owner'
}

test_owner_changes_between_releases() {
	need_root
	files build sub/a=1 'link->sub/a'
	for strategy in rsync mv symlink; do
		printf '%s\n' "dest: $WORK/$strategy" "sync_strategy: $strategy" >deploy.yml
		[ $strategy != mv ] || echo "commands: {pre: [rm -rf $WORK/mv]}" >>deploy.yml
		local live=$strategy
		[ $strategy != symlink ] || live=symlink/current
		for flag in --owner=daemon:nogroup --owner=1234:5678 --format=gzip; do
			publish build $flag
			run "status && owners $live . | cut -d' ' -f2 | uniq -c # $flag"
		done
	done
}

test_owner_covers_shared_directories() {
	need_root
	files build app=1 uploads/seed=2
	printf '%s\n' "dest: $WORK/dest" 'sync_strategy: symlink' 'shared: [log/, tmp/pids/, uploads/]' >deploy.yml
	publish build --owner nobody:nogroup
	run 'status && owners dest current/ shared && owners dest . releases -maxdepth 0'
	run 'status --dry-run --exit-code'
	mkdir dest/shared/cache && chgrp daemon dest/shared && chmod g+s dest/shared
	sed -i 's,uploads/,cache/\, new/,' deploy.yml
	publish build --owner nobody:nogroup
	run 'status && grep warning log; owners dest shared/cache shared/new'
}

test_kept_owners_do_not_cover_shared_directories() {
	need_root
	files build app=1
	chown -R nobody:nogroup build
	printf '%s\n' "dest: $WORK/dest" 'sync_strategy: symlink' 'shared: [log/]' >deploy.yml
	publish build --keep-owner
	run 'status && owners dest current/ shared'
}

test_an_owner_that_the_host_lacks() {
	need_root
	need setpriv
	files build a=1
	printf '%s\n' "dest: $WORK/home/dest" 'commands: {pre: [echo pre]}' >deploy.yml
	install -d -o nobody home
	for owner in no-such-user:nogroup nobody:no-such-group; do
		publish build --owner $owner
		run 'status; grep -A1 "belongs to\|pre" log; ls -A home'
	done
	run 'status --no-owners && owners home/dest .'
	rm -r home/dest
	run 'packed .manifest_url | as_nobody stretcher --state-dir home/state --cache-dir home/cache 2>&1 | grep warning'
}

run_tests
