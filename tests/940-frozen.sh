#!/usr/bin/env bash
# Every release opens what earlier ones stored. The samples are never changed: see docs/formats.md.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/frozen.sh
. "$TESTS/lib/frozen.sh"

SAMPLES=$TESTS/samples/frozen/v1

archive_of() { echo "$SAMPLES/origin/$(sed -n 's/^checksum: //p' "$SAMPLES/origin/$1.yml").tar.gz"; }

# thaw: makes $WORK the frozen host, with the dests app (rsync) and site (symlink).
thaw() {
	export FROZEN=$WORK HTTP_PROXY=http://127.0.0.1:1 STRETCHER_RSYNC_VERBOSE=
	cp -RP "$SAMPLES"/{state,cache,site} .
	mkdir -p app site/shared/log
	tar xf "$(archive_of app-2)" -C app
	localize "$SAMPLES/state/events.json" >state/events.json
	move_dests app site
}

# cached: prints the names of the manifests whose archives are in the cache.
cached() {
	local sum
	for sum in cache/v1/archives/*; do grep -l "^checksum: ${sum##*/}" "$SAMPLES"/origin/{app,site,job}-*.yml; done |
		sed 's|.*/||; s/.yml$//' | sort | xargs
}

test_history_is_listed() {
	thaw
	run 'st-history app --json'
	run 'st-history site --json | jq -c "[.status, .live, .restorable]"'
}

test_releases_are_restored_without_the_origin() {
	thaw
	mkdir app/log && touch app/log/kept
	run 'st-history app --previous | st-apply >/dev/null'
	run 'cat app/version; ls app/log; stat -c %a app'
	run 'st-history site --previous | st-apply | jq -r .status'
	run 'cat site/current/version'
}

test_what_a_later_release_protects_is_kept() {
	thaw
	localize "$SAMPLES/protecting.json" >"state/dests/$(key "$WORK/app" 32).json"
	files app uploads/photo=kept stray=gone
	run 'st-history app --previous 2>/dev/null | st-apply >/dev/null 2>&1; cat app/version app/uploads/photo; ls app'
}

test_the_sources_of_an_archive_are_known() {
	thaw
	run 'st-verify <$SAMPLES/origin/app-1.yml | jq .archive.downloaded'
	run 'sed "s|^src: .*|src: file://$WORK/gone.tar.gz|" $SAMPLES/origin/app-1.yml | st-verify | jq -r .status'
}

test_replayed_events_are_skipped() {
	thaw
	open_origin
	run 'consul_event 5f0c1d2e-7a41-4b8e-9c33-0d6e2f1a8b47 11 $ORIGIN/app-1.yml | stretcher --json 2>/dev/null | jq -r ".status, .reason"'
	run 'consul_key deploy/app 42 $ORIGIN/app-2.yml | stretcher --json 2>/dev/null | jq -r ".status, .reason"'
	run 'consul_key deploy/app 43 $ORIGIN/app-2.yml | stretcher --json 2>/dev/null | jq -c "[.status, .archive.downloaded]"'
}

test_pruning_honours_pins_and_leases() {
	thaw
	open_origin
	touch cache/v1/leases/*
	run cached
	run 'st-verify --cache-size 1 <$SAMPLES/origin/site-5.yml >/dev/null && cached'
	touch -d '1 day ago' cache/v1/leases/*
	run 'st-verify --cache-size 1 <$SAMPLES/origin/site-6.yml >/dev/null && cached'
}

test_the_list_of_releases_is_pruned() {
	thaw
	open_origin
	run 'cat site/releases/*/version | sort | xargs # 3 failed, and keep is 3'
	for version in 5 6; do
		echo "$ORIGIN/site-$version.yml" | stretcher
		run 'cat site/releases/*/version | sort | xargs'
	done
}

test_the_receipt_of_another_boot_hides_no_drift() {
	thaw
	echo 9 >app/lib/1
	run 'st-history app --id 243d064f850a | st-apply | jq -c ".result | del(.seconds)"'
	run 'cat app/lib/1'
}

test_the_claim_of_a_killed_run_is_entered() {
	thaw
	open_origin
	mkdir state/locks
	touch spare # or its hook kills st-apply again
	localize "$SAMPLES/claim.json" >"state/locks/$(key "$WORK/cut" 32).lock"
	run 'echo $ORIGIN/cut-1.yml | stretcher 2>&1 | grep interrupted'
	run 'st-history cut --json | jq -c "[.release, .status, .error]"'
}

test_the_record_deploys() {
	thaw
	files job log/kept=1 stale=1
	run 'localize $SAMPLES/record.json | st-apply | jq -c "[.status, .event, .manifest_url, .release]"'
	tree job
}

test_consul_keys() {
	export FROZEN=$WORK
	# shellcheck disable=SC2119 # no further agent arguments
	start_consul
	open_origin
	consul services register -name web
	consul kv import "@$SAMPLES/consul.json"
	wait_for "curl -fs http://$CONSUL_HTTP_ADDR/v1/health/service/web?passing | grep '\"zone\":\"a\"'"
	run 'st-status web'
	for _ in 1 2; do
		run 'st-push --rollback web >announced && consul kv get deploy/web'
		curl -fs "http://$CONSUL_HTTP_ADDR/v1/kv/deploy/web" | stretcher
		run 'st-status --wait <announced >/dev/null 2>&1 && cat web/version'
	done
}

# web1 has the second release, and web2 is held on the first. The copies are new, so both have a heartbeat.
test_a_channel() {
	local channel=file://$WORK/channel
	export FROZEN=$WORK
	cp -R "$TESTS/samples/frozen/channel-v1" channel
	open_origin
	run "st-status --channel $channel"
	run "st-fleet log --channel $channel --json | jq -c '[.by, .action, .outcome]'"
	spawn watch.log st-watch --interval 200ms --name web1 "$channel" stretcher
	wait_for 'grep "deployed release" watch.log'
	run 'cat web/version'
	run "st-fleet rollback --channel $channel 2>/dev/null | st-status --wait >/dev/null 2>&1 && cat web/version"
}

run_tests
