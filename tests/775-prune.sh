#!/usr/bin/env bash
# st-prune on a directory, without Consul: what it spares, bad input, kills and races.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/pruning.sh
. "$TESTS/lib/pruning.sh"

# releases NAME...: stores them, oldest first and ten days apart. The last is five days old.
releases() {
	local name days=$(($# * 10 + 5))
	for name; do
		stored "$name"
		aged $((days -= 10)) "$name"
	done
}

# keep_one [FLAG...]
keep_one() { prune "file://$WORK/store" --keep 1 --min-age 0 --no-consul "$@"; }

store_bytes() { cat store/* | wc -c; }

test_a_dry_run_says_what_delete_then_does() {
	local before planned
	releases v1 v2 v3 v4
	before=$(store_bytes)
	run 'STRETCHER_DELETE=true prune file://$WORK/store --keep 1 --min-age 20d --no-consul'
	run 'prune file://$WORK/store/ --keep 3 --min-age 0 --no-consul'
	run 'prune file://$WORK/store/ --keep 0 --min-age 6w --no-consul'
	planned=$(st-prune "file://$WORK/store" --keep 0 --min-age 0 --no-consul --json | jq .bytes)
	[ "$(store_bytes)" = "$before" ]
	run 'prune file://$WORK/store --keep 0 --min-age 0 --no-consul --delete'
	[ $((before - $(store_bytes))) = "$planned" ]
	run 'left'
	run 'keep_one --delete --json'
	run 'deploy store/latest 2>/dev/null; cat dest/version'
}

test_files_that_only_look_like_ours_stay() {
	local own
	releases v1 v2
	files mine page=mine
	tar -czf mine.tar.gz -C mine .
	own=$(sha256 mine.tar.gz)
	scrub "$own" own-sum
	cp mine.tar.gz "store/$own.tar.gz"
	echo notes >"store/$own.tar.gz.index"
	SRC=file:///srv/app.tar.gz manifest mine.tar.gz >by-hand.yml
	scrub "$(sha256 by-hand.yml | head -c 12)" its-own-hash
	cp by-hand.yml "store/$(sha256 by-hand.yml | head -c 12).yml"
	scrub 0123456789ab not-its-hash
	sed "s/[0-9a-f]\{64\}/$own/" "store/$(manifest_of v2)" >store/0123456789ab.yml
	mkdir store/old store-staging
	cp -p "store/$(manifest_of v1)" store/old
	cp -p "store/$(manifest_of v1)" store-staging
	files store README=hello 'broken.yml=a: [' "$(archive_of v1).sbom=mine" "$(manifest_of v1).minisig=mine" 'dangling->nowhere'
	mkfifo store/pipe.yml
	find store -type f ! -name "$(manifest_of v2)" -exec touch -d '90 days ago' {} +
	run 'keep_one --delete 2>/dev/null'
	run 'left; left store-staging'
}

test_what_another_file_names_stays() {
	releases v1 v2 v3 v4 v5
	cp -a v4 v6 && printf 'app: web\ndest: /srv/other\n' >v6.yml
	stored v6 --base "file://$WORK/store/$(manifest_of v4)"
	[ "$(archive_of v6)" = "$(archive_of v4)" ]
	sed 's|src: .*/|src: https://cdn.example/|; s/$/\r/' "store/$(manifest_of v1)" | iconv -t UTF-16 >store/stable
	ln -s "$(manifest_of v2)" store/production.yml
	printf 'src: {{ must_env "SRC" }}\ndest: /srv/web\nchecksum: %s\n' "$(jq -r .archive.checksum v3.json)" >store/pinned.yml
	run 'keep_one --delete 2>log; named <log'
	run 'left'
}

test_a_manifest_that_may_name_anything_keeps_all() {
	releases v1 v2
	printf 'src: file:///store/{{ must_env "SUM" }}.tar.gz\nchecksum: {{ must_env "SUM" }}\ndest: /srv/web\n' >store/any.yml
	run 'keep_one --delete'
}

test_each_app_keeps_its_newest() {
	printf 'app: api\ndest: /srv/api\n' | tee api1.yml >api2.yml
	releases api1 api2 v1 v2
	run 'keep_one'
}

test_signed_releases_and_what_killed_uploads_leave() {
	local name
	need minisign
	minisign -GW -p key.pub -s key >/dev/null
	scrub '-[0-9A-F]{16}' -KEY
	for name in v1 v2 v3 v4; do stored "$name" --secret-key key --format zstd --url https://cdn.example/; done
	aged 9 v1 && aged 8 v2
	rm "store/$(manifest_of v2)" "store/$(manifest_of v3)" # st-push was killed before the manifest: long ago, and just now
	echo part | tee store/.upload-0badcafe-1 >store/.upload-0badcafe-2
	touch -d '2 hours ago' store/.upload-0badcafe-1
	run 'keep_one --delete 2>log; named <log'
	run 'left'
}

test_killed_at_every_step() {
	local skip=0 manifest status
	need killat
	releases v1 v2
	mv store whole
	for ((status = 137; status == 137; skip++)); do
		rm -rf store && cp -a whole store
		status=0
		killat -after ' (link|remove) ' -skip "$skip" st-prune "file://$WORK/store" --keep 1 --min-age 0 --no-consul --delete || status=$?
		for manifest in store/*.yml; do [ -s "$(sed -n 's|^src: file://||p' "$manifest")" ]; done
		keep_one --delete
		left | xargs >>outcomes
	done
	[ "$skip" -gt 9 ]
	run 'uniq outcomes'
}

# again: packs the files of v1 under another manifest, as again.json.
again() {
	printf 'app: web\ndest: %s\nexcludes: [log]\n' "$WORK/dest" >again.yml
	st-pack v1 --manifest again.yml --to "file://$WORK/store/" --base "file://$WORK/store/$(manifest_of v1)" >again.json
	[ "$(archive_of again)" = "$(archive_of v1)" ]
	scrub "$(jq -r .release again.json)" again
}

test_a_push_comes_just_before_the_archive_is_deleted() {
	need killat
	releases v1 v2
	again
	run 'killat -after " remove .*tar.gz$" -run "st-push <again.json" st-prune file://$WORK/store --keep 1 --min-age 0 --no-consul --delete |
named'
	run 'left; deploy store/latest 2>/dev/null; cat dest/version'
}

test_the_archive_is_deleted_in_the_midst_of_a_push() {
	need killat
	releases v1 v2
	again
	run 'killat -after " rename .*yml$" -run "rm store/$(archive_of v1)" st-push <again.json >/dev/null'
	run 'deploy store/latest 2>/dev/null; cat dest/version'
}

test_a_whole_run_comes_in_the_midst_of_a_push() {
	need killat
	releases v1 v2
	again
	run 'killat -after " rename .*yml$" -run "st-prune file://$WORK/store --keep 1 --min-age 0 --no-consul --delete >pruned 2>&1" st-push <again.json >/dev/null'
	run 'cat pruned; left'
}

test_bad_input() {
	local url flags
	releases v1 v2
	for flags in '' '--keep 1' '--keep -1 --min-age 0' '--keep few --min-age 0' '--keep 1 --min-age -1d' '--keep 1 --min-age 1month' \
		'--keep 1 --min-age ""' '--keep 1 --min-age 0 --key deploy/web --no-consul'; do
		run "st-prune file://\$WORK/store --delete $flags"
	done
	for url in '""' '$WORK/store' https://releases.example/web/ s3:// ftp://host/web file://store 'file://$WORK/none' 'file://$WORK/store/latest.yml'; do
		run "st-prune $url --keep 1 --min-age 0 --no-consul --delete"
	done
	mkdir parent && cp -a store parent/web
	run 'st-prune file://$WORK/parent --keep 1 --min-age 0 --no-consul --delete'
	run 'st-prune file://$WORK/store --keep 1 --min-age 0 --delete --json' # CONSUL_HTTP_ADDR names a closed port
	run 'left'
}

test_missing_rights() {
	need_root
	need setpriv
	releases v1 v2
	cp "$BIN/st-prune" .
	# shellcheck disable=SC2329 # run calls it
	as_nobody() { setpriv --reuid 65534 --regid 65534 --clear-groups ./st-prune "file://$WORK/store" --keep 1 --min-age 0 --no-consul --delete; }
	scrub 'v1-archive.tar.gz|v1.yml(?=:)' FILE
	run 'as_nobody'
	chmod 777 store
	install -m 600 "store/$(manifest_of v1)" store/private.yml
	run 'as_nobody'
	rm store/private.yml
	run 'as_nobody | tail -n 1; left' # the files of another user, which cannot be hard-linked everywhere
}

CORE=(a_dry_run_says_what_delete_then_does files_that_only_look_like_ours_stay what_another_file_names_stays
	the_archive_is_deleted_in_the_midst_of_a_push)
run_tests
