#!/usr/bin/env bash
# st-pack makes an ordinary archive, a manifest and a record.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/packing.sh
. "$TESTS/lib/packing.sh"

listing() { tar tvf "$(packed .archive.path)" --full-time | awk '{ print $1, $2, $6 }'; }
describe() { (cd "$1" && find . -printf '%y %m %Ts %p -> %l\n' | sort && find . -type f -exec md5sum {} + | sort); }

awkward_tree() {
	local long
	long=$(printf 'n%.0s' {1..150})
	files build a/b=1 a.txt=2 a-b=3 empty/ "$long/$long=long" "far->$long/$long" 'dangling->/nowhere' $'bad\xff name=bytes' 'é=utf8' $'new\nline=4'
	: >build/zero
	noise 1 700000 >build/large
	truncate -s 9M build/huge && noise 2 1000 >>build/huge
	ln build/a.txt build/hard
	mkfifo build/fifo
	stamp build 1500000000
	touch -d @-100 build/a-b
	chmod 750 build/a.txt && chmod 1777 build/empty && chmod 555 build/a
}

test_record_and_files() {
	files build index.html=hello bin/run=x
	run 'pack build --url https://cdn.example/web --out out && jq . packed.json'
	run 'cat out/*.yml; ls -A out | wc -l'
	[ "$(sha256 out/*.tar.gz)" = "$(packed .archive.checksum)" ]
	[ "$(stat -c %s out/*.tar.gz)" = "$(packed .archive.size)" ]
	[ "$(sha256 out/*.yml | cut -c-12)" = "$(packed .release)" ]
	run listing
}

test_tar_extracts_exactly_the_tree() {
	need zstd
	awkward_tree
	for format in gzip zstd; do
		publish build --format $format --base none
		mkdir $format
		tar xpf "$(packed .archive.path)" -C $format --warning=no-timestamp
		run "diff <(describe build) <(describe $format) && basename \"\$(packed .archive.path)\""
	done
}

test_hosts_deploy_it() {
	awkward_tree
	publish build
	run 'packed .manifest_url | stretcher --json 2>log | jq -r .status'
	run 'diff -r --no-dereference -x fifo build dest'
}

test_same_bytes_twice() {
	awkward_tree
	cp -a build copy
	for format in gzip zstd; do
		GOMAXPROCS=1 pack build --format $format --out one
		GOMAXPROCS=4 pack copy --format $format --out two
	done
	run 'diff -r one two && ls one | wc -l'
}

test_comments_and_templates_stay() {
	files build a=1
	cat >deploy.yml <<-'EOF'
		# The web app
		src: TODO   # filled in by the build
		dest: {{ must_env "ROOT" }}/web
		commands:
		  post:
		    - echo '{{ env "GREETING" "hello" }}'  # to the log
	EOF
	ROOT=/of/the/build/host publish build
	run 'cat store/latest.yml'
	run 'packed .manifest_url | ROOT=$WORK st-fetch | jq -c ".manifest | [.dest, .commands.post]"'
}

test_excludes_and_own_files() {
	files build a=1 a.log=2 keep.log=3 .git/config=4 sub/.git=5
	for _ in 1 2; do
		TO=file://$WORK/build/store publish build --exclude '+ keep.log' --exclude '*.log' --exclude .git/ --out build/out --cache-dir build/cache
	done
	run 'cat pack.log; listing'
}

test_warnings() {
	files build app=1 .git/config=2 .git/.env=3 lib/.git=4 .env=5 .env.production=6 .env.example=7 venv/.env/ \
		left-out/a=8 tmp/ open/ 'lib/fine->../app' 'lib/top->..' 'through->lib/top/lib/fine' 'nothing->lib/none' \
		'loop->loop' 'file->app/x' 'up->lib/top/../app' 'system->/etc/hosts' "own->$WORK/build/app" 'gone->left-out/a'
	chmod 1777 build/tmp && chmod 777 build/open && chmod 666 build/.git/config build/left-out/a
	mkdir build/many && (cd build/many && umask 0 && touch {1000..2999})
	run 'pack build --exclude left-out/'
	run 'pack build --exclude "+ /app" --exclude "*"'
}

test_no_warnings_about_what_hosts_supply() {
	files build app=1 log/open=2 'log/stale->none' 'a->log/app.log' 'b->var/uploads/x' 'c->../../shared/x' \
		"d->$WORK/dest/shared/x" '.env->var/uploads/env'
	chmod 666 build/log/open
	printf '%s\n' "dest: $WORK/dest" 'sync_strategy: symlink' 'shared: [log/, var/uploads/]' 'excludes: [open]' >deploy.yml
	run 'pack build'
	printf '%s\n' "dest: $WORK/dest" 'excludes: [log/, uploads/]' >deploy.yml
	run 'pack build'
}

test_names_cannot_forge_log_lines() {
	local name=$'x\n    hint: y\nst-pack: packed'
	files build "$name/.env=1" "$name/link->$name"
	run 'pack build'
	run 'pack "$name"'
}

test_owners() {
	need_root
	files build a=1 setuid=2
	chown 1:54321 build/a build/setuid && chmod 4755 build/setuid
	run 'pack build && listing'
	run 'pack build --keep-owner && listing'
}

test_signed() {
	need minisign
	files build a=1
	scrub '-[0-9A-F]{16}\.' '-<key>.'
	minisign -GW -p open.pub -s open.key >/dev/null
	publish build --secret-key open.key --out one --base none
	run 'packed ".uploads[] | [.kind, .path, .url] | join(\" \")"'
	run 'minisign -VHqm store/latest.yml -p open.pub'
	run 'packed .manifest_url | st-fetch --public-key open.pub | jq -r .status'
	publish build --secret-key open.key --out two --base none
	run 'diff -r one two'

	printf 'sesame\nsesame\n' | minisign -G -p locked.pub -s locked.key >/dev/null
	run 'pack build --secret-key locked.key'
	run 'STRETCHER_SECRET_KEY_PASSWORD=wrong pack build --secret-key locked.key'
	run 'pack build --secret-key locked.pub'
	STRETCHER_SECRET_KEY_PASSWORD=sesame publish build --secret-key locked.key --base none
	run 'minisign -VHqm store/latest.yml -p locked.pub'
	run 'packed .manifest_url | st-fetch --public-key locked.pub | jq -r .status'
	run 'ls store/*-*.minisig | wc -l # one release, and a name for each key'
}

test_failures() {
	files build a=1
	mkdir empty
	run 'pack missing; echo $?; cat packed.json'
	run 'pack empty'
	run 'pack /dev/null'
	run 'pack build --out build'
	run 'TO=/srv/releases pack build'
	printf 'dest: {{ env "DEST" }}\ncomands:\n  pre: [a]\n' >deploy.yml
	run 'pack build'
	echo 'app: web' >deploy.yml
	run 'pack build'
	run 'find cache build -type f'
}

test_a_scheme_alone_is_no_folder() {
	files build a=1
	run 'TO=file:// pack build'
	run 'pack build --url https://'
}

test_only_directories_are_nothing_to_pack() {
	files build log/ tmp/a.log=1
	run 'pack build --exclude "*.log"'
}

test_credentials_of_to_reach_the_manifest_only_with_a_warning() {
	files build a=1
	for to in http://ci:secret@127.0.0.1:1/web 'http://127.0.0.1:1/web?token=secret'; do
		TO=$to run 'pack build --base none && grep -c secret "$(packed ".uploads[-1].path")"'
		TO=$to run 'pack build --base none --url http://cdn.example/web && grep -c secret "$(packed ".uploads[-1].path")"'
	done
}

test_pruning_spares_what_is_not_its_own() {
	files build a=1
	files cache/pack notes=1 a/b=1 c/ d/ e/ f/
	stamp cache/pack 1500000000
	publish build
	run 'ls cache/pack | grep -v "$(packed .release)" | xargs'
}

test_old_output_is_pruned() {
	for n in {1..18}; do
		files build "a=$n"
		publish build
	done
	run 'ls -A cache/pack | wc -l'
	touch cache/pack/.st-pack-killed
	stamp cache/pack 1500000000
	publish build
	run 'ls -A cache/pack | wc -l; packed ".uploads[].path" | xargs ls -d | wc -l'
}

CORE=(
	record_and_files
	tar_extracts_exactly_the_tree
	hosts_deploy_it
	comments_and_templates_stay
	warnings
	names_cannot_forge_log_lines
	signed
	failures
)
run_tests
