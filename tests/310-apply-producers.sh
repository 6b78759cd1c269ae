#!/usr/bin/env bash
# st-apply: archives from real producers end up as tar and rsync leave them.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/judge.sh
. "$TESTS/lib/judge.sh"

# Every format can hold "plain". "rich" has what needs an extension.
make_trees() {
	local long
	long=$(printf 'd%.0s' {1..90})
	files plain "app=$1" lib/same=same "only-$1/x=x" empty/ "link->$1" 'far->/etc/passwd' 'up->../..' "locked/f=$1" BZh9=magic
	: >plain/zero
	ln plain/app plain/twin
	chmod 4755 plain/app
	chmod 444 plain/locked/f
	chmod 555 plain/locked
	chmod 1777 plain/empty
	cp -a plain rich
	files rich "$long/$long/$long=$1" "longlink->$long/$long/$long" "caf$(printf '\303\251')=utf8"
	mkfifo rich/fifo
	truncate -s 2M rich/sparse && echo "$1" >>rich/sparse
	[ "$(id -u)" != 0 ] || { chown -h 1:1 {plain,rich}/{lib,lib/same,link} && chown 3000000:3000000 rich/zero; }
	find plain rich -exec touch -h -d "@1${#1}00000000.5" {} +
}

make_archives() {
	local format
	for format in gnu oldgnu pax; do tar --format=$format -cf "gnu-$format" -C rich .; done
	for format in ustar v7; do tar --format=$format -cf "gnu-$format" -C plain .; done
	for format in gzip bzip2 xz zstd; do tar --$format -cf "gnu-$format" -C rich .; done
	for format in 0.0 0.1 1.0; do tar -S --format=pax --sparse-version=$format -cf "gnu-sparse-$format" -C rich .; done
	tar -S -cf gnu-sparse -C rich .
	tar -V 'a label' -cf gnu-label -C rich .
	tar -g snapshot -cf gnu-incremental -C rich .
	tar --xattrs --acls -cf gnu-xattrs -C rich .
	tar --numeric-owner --owner=12 --group=34 --mtime=@0 --sort=name -cf gnu-reproducible -C rich .
	tar --owner=daemon:777 --group=no-such-group:778 -cf gnu-owner-names -C rich .
	tar --format=pax --pax-option=uid=55,uname=,comment=x -cf gnu-global-header -C plain .
	tar -b 1 -cf gnu-small-records -C plain .
	tar -b 2048 -czf gnu-large-records -C plain .
	tar -P --transform 's,^,/,S' -cf gnu-absolute -C plain app twin lib
	tar -cf gnu-no-directories -C plain BZh9 lib/same locked/f lib/same
	tar -cf gnu-appended -C plain . && tar -rf gnu-appended --transform s/same/app/ -C plain/lib same
	tar -c -C rich . | pigz -i >by-pigz
	tar -c -C rich . | split -b 20000 --filter=gzip >gzip-members
	tar -c -C rich . | xz -T2 --block-size=100000 >xz-blocks
	for format in pax paxr gnutar; do LC_ALL=C.UTF-8 bsdtar --format=$format -cf "bsd-$format" -C rich .; done
	for format in z j J; do bsdtar -c${format}f - -C plain . | cat >"bsd-piped-$format"; done
	git init -q repo && git -C repo --work-tree=../plain add . && git -C repo -c user.name=t -c user.email=t@example.com commit -qm t
	git -C repo archive --format=tar.gz --prefix=app/ HEAD >git-archive
	for format in PAX GNU; do
		python3 -c "import tarfile
with tarfile.open('python-$format', 'w:gz', format=tarfile.${format}_FORMAT) as t: t.add('rich', '.')"
	done
	rm snapshot
	chmod -R u+w plain rich && rm -rf plain rich repo
}

setup() {
	local version
	need tar rsync bsdtar pigz bzip2 xz zstd git python3
	for version in one three; do
		mkdir $version
		(cd $version && make_trees $version && make_archives)
	done
}

judge_all() {
	local path
	for path in "$SCRATCH"/one/*; do
		judge "$path"
		judge "$SCRATCH/three/${path##*/}"
		echo "${path##*/}: first deploy and redeploy agree" >>"$TRANSCRIPT"
		chmod -R u+w dest ref && rm -rf dest ref
	done
}

test_as_root() {
	need_root
	judge_all
}

test_as_a_plain_user() {
	give_to_user
	AS=as_user judge_all
}

judge_type_changes() {
	local from to
	files file x=file
	files dir x/inner/f=f
	files emptydir x/ keep=k
	files symlink 'x->..'
	files dangling 'x->nowhere'
	chmod 555 dir/x/inner dir/x
	for from in file dir emptydir symlink dangling; do tar --mtime=@1 -cf $from.tar -C $from .; done
	for from in file dir emptydir symlink dangling; do
		for to in file dir emptydir symlink dangling; do
			judge $from.tar
			judge $to.tar
			echo "$from to $to agrees" >>"$TRANSCRIPT"
		done
	done
}

test_every_change_of_type() { judge_type_changes; }

test_every_change_of_type_as_a_plain_user() {
	give_to_user
	AS=as_user judge_type_changes
}

test_devices() {
	need_root
	mkdir v1 && mknod v1/null c 1 3 && mkdir v2 && mknod v2/null c 1 5
	tar --mtime=@1 -cf v1.tar -C v1 .
	tar --mtime=@1 -cf v2.tar -C v2 .
	judge v1.tar
	judge v2.tar
	run 'stat -c "%F %t:%T" dest/null'
}

CORE=(
	as_root
	devices
)
run_tests
