#!/usr/bin/env bash
# st-pack --from puts a release's archive under another manifest, in another store.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"

CORE=(file signatures damage)

# stage [FLAG...]: stores a labelled release at $STAGING. Writes prod.yml, the manifest for $PROD.
stage() {
	: "${STAGING:=file://$WORK/staging}" "${PROD:=file://$WORK/prod}"
	files build app=1 lib/a=2
	[ -e staging.yml ] || echo "dest: $WORK/on-staging" >staging.yml
	printf '%s\n' "dest: $WORK/dest" 'commands: {post: [printenv STRETCHER_LABEL_COMMIT STRETCHER_LABEL_NOTE]}' >prod.yml
	st-pack build --manifest staging.yml --to "$STAGING" --label commit=abc --label 'note={{ env "HOME" }}' "$@" |
		st-push >staged.json
}

promote() { st-pack --from "${FROM:-$STAGING/latest.yml}" --to "${PROD:-file://$WORK/prod}" "$@"; }

# names: prints the checksum and the uploads of a record.
names() { jq -r '.archive.checksum, (.uploads[] | "\(.kind) \(.url)")'; }

round_trip() {
	stage
	run 'jq -r .archive.checksum staged.json'
	run 'promote --manifest prod.yml | tee promoted.json | names'
	run 'st-push <promoted.json >/dev/null'
	run 'echo $PROD/latest.yml | stretcher && diff -r build dest'
}

test_file() {
	round_trip
	run 'diff -rq -x "*.yml" staging prod'
}

test_s3_to_gs_and_back() {
	WEED_MASTER_VOLUME_GROWTH_COPY_1=1 start_s3
	start_gcs
	STAGING=s3://releases/staging PROD=gs://releases/prod
	round_trip
	run 'FROM=$PROD/latest.yml PROD=s3://releases/dr promote | st-push | jq -r .archive.checksum'
	run 's3_curl releases/dr/latest.yml'
}

test_its_own_manifest_and_labels() {
	need git
	printf '%s\n' '# stays' 'dest: {{ must_env "ROOT" }}/web' >staging.yml
	stage
	git init -q && git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m 'not that of the build'
	run 'promote | st-push >/dev/null 2>&1; cat prod/latest.yml'
	run 'promote --label stage=prod --label note= --url https://cdn.example/web | st-push >/dev/null 2>&1; cat prod/latest.yml'
}

test_within_one_store() {
	stage
	PROD=$STAGING
	run 'promote --manifest prod.yml | st-push >/dev/null; ls staging | sed "s/^[0-9a-f]*[.]/./" | sort | xargs'
	run 'echo $PROD/latest.yml | stretcher 2>/dev/null && diff -r build dest'
}

test_every_index_that_is_packed_passes_the_check() {
	local flags
	files build 'link->app' empty/ && mkfifo build/fifo
	for flags in '--owner app:www' '--owner 7:root --format zstd' --keep-owner; do
		# shellcheck disable=SC2086 # several flags
		stage $flags
		run "promote --base none >/dev/null # $flags"
	done
}

test_the_hosts_url_is_not_needed() {
	stage --url http://127.0.0.1:1/cdn
	run 'promote | names'
}

test_a_manifest_whose_shape_a_template_decides() {
	printf '%s\n' 'dest: /srv/web' '{{ if env "A" "" }}' 'commands:' '{{ end }}' '  post: [a]' >staging.yml
	stage
	run 'promote --manifest prod.yml | st-push >/dev/null 2>&1; cat prod/latest.yml'
}

test_releases_that_tar_made() {
	need xz minisign
	files build app=1 lib/a=2 && ln build/app build/hard
	tar cJf app.bin -C build . && tar cf plain -C build app lib/a
	printf '%s\n' "src: file://$WORK/app.bin" "checksum: $(md5sum <app.bin)" "dest: $WORK/dest" >old.yml
	FROM=file://$WORK/old.yml
	run 'md5sum <app.bin; promote | tee promoted.json | names'
	run 'st-push <promoted.json >/dev/null && echo file://$WORK/prod/latest.yml | stretcher && diff -r build dest'
	manifest plain >plain.yml
	run 'FROM=file://$WORK/plain.yml promote --diff | names'

	scrub '\b[0-9A-F]{16}\b' '<key>'
	minisign -GW -p a.pub -s a.key >/dev/null
	run 'promote --secret-key a.key | st-push 2>/dev/null | jq -r .manifest_url | st-fetch --public-key a.pub | jq -r .status'
	minisign -Sm old.yml -s a.key
	run 'promote --public-key a.pub >/dev/null'
}

test_signatures() {
	need minisign
	scrub '\b[0-9A-F]{16}\b' '<key>'
	minisign -GW -p a.pub -s a.key >/dev/null && minisign -GW -p b.pub -s b.key >/dev/null
	stage
	run 'promote --public-key a.pub >/dev/null'
	stage --secret-key a.key --url https://cdn.example
	run 'promote --public-key b.pub >/dev/null'
	run 'promote >/dev/null'
	run 'promote --public-key a.pub --secret-key b.key | st-push >/dev/null && minisign -Vqm prod/latest.yml -p b.pub'
	run 'promote --public-key a.pub --url https://cdn.example | st-push >/dev/null && minisign -Vqm prod/latest.yml -p a.pub'
	echo 'commands: {pre: [evil]}' >>staging/latest.yml
	run 'promote --public-key a.pub >/dev/null'
}

test_damage() {
	local index
	scrub '[0-9a-f]+…' '<sum>'
	stage
	index=$(echo staging/*.index) && cp "$index" intact
	echo rot >>"$index"
	run 'promote | st-push >/dev/null 2>&1; cmp intact prod/*.index'
	cp "$TESTS/samples/frozen/packed-v1.tar.gz.index" "$index"
	run 'promote | st-push >/dev/null 2>&1; cmp intact prod/*.index'
	rm -r prod "$index"
	run 'promote | st-push >/dev/null 2>&1; cmp intact prod/*.index'
	rm -r prod
	echo rot >>"${index%.index}"
	run 'promote | st-push >/dev/null; ls -d prod'
	rm "${index%.index}"
	run 'promote >/dev/null; find cache -name ".st-pack-*"'
}

test_an_index_of_the_first_version_is_copied() {
	cp "$TESTS"/samples/frozen/packed-v1.tar.gz{,.index} .
	manifest packed-v1.tar.gz >old.yml
	run 'FROM=file://$WORK/old.yml promote | st-push >/dev/null 2>&1; cmp packed-v1.tar.gz.index prod/*.index'
}

test_a_change_that_rsync_would_skip() {
	stage
	files other app=9 lib/a=22 && touch -r build/app other/app other/lib/a
	st-pack other --manifest prod.yml --to "$PROD" | st-push
	run 'promote --manifest prod.yml | st-push >/dev/null 2>&1'
}

test_bad_input() {
	local flags
	stage
	for flags in build '--exclude a' '--owner a:b' '--format gzip' --keep-owner '--public-key none' '--label a'; do
		run "promote $flags"
	done
	run 'STRETCHER_FORMAT=zstd promote | jq -r ".uploads[0].url"'
	run 'st-pack --to $PROD --manifest prod.yml'
	run 'st-pack build --to $PROD'
	run 'st-pack build --to $PROD --manifest prod.yml --public-key a.pub'
	run 'promote --manifest ""'
	run 'st-pack build --to $PROD --manifest prod.yml --from ""'
	run 'st-pack build --to $PROD --manifest prod.yml --owner='
	run 'st-pack "$STAGING/latest.yml?token=secret" --to $PROD --manifest prod.yml >/dev/null'
	run 'FROM=staging/latest.yml promote'
	run 'FROM=$STAGING/ promote'
	echo 'commands: {pre: [date]}' >commands.yml
	SRC='{{ must_env "MIRROR" }}/a.tar.gz' manifest build/app >variable.yml
	manifest build/app >no-tar.yml
	mkdir empty && release empty
	for name in none commands variable no-tar empty; do run "FROM=file://\$WORK/$name.yml promote >/dev/null"; done
	run 'FROM=file://$WORK/empty.tar.gz promote >/dev/null'
}

run_tests
