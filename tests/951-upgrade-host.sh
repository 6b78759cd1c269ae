#!/usr/bin/env bash
# A host and a store that the binaries of release 1.0.0 have written, after the upgrade.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/upgrade.sh
. "$TESTS/lib/upgrade.sh"

setup() { need_old_release; }

# publish VERSION: packs and stores a release, of which one small file of many differs. Its URL is in VERSION.url.
publish() {
	[ -d common ] || { mkdir common && head -c 3000000 /dev/urandom | split -b 30000 - common/; }
	cp -a common "$1"
	files "$1" "version=$1" "only-$1=1" log/packed=1
	st-pack "$1" --manifest deploy.yml --to "${TO:-file://$WORK/store/}" | st-push | jq -r .manifest_url >"$1.url"
}

# old_host STRATEGY [LINE...]: 1.0.0 publishes and deploys v1, v2 and v3, each by an event. The service writes a log.
old_host() {
	local n
	LIVE=$WORK/dest
	[ "$1" != symlink ] || LIVE=$WORK/dest/current
	printf '%s\n' "dest: $WORK/dest" "sync_strategy: $1" "${@:2}" \
		"commands: {post: [cat $LIVE/version >>$WORK/started]}" >deploy.yml
	for n in 1 2 3; do
		old publish "v$n"
		consul_event "e$n" "$n" "$(cat "v$n.url")" | old stretcher
	done
	files "$LIVE" log/kept=1
	: >started
}

# has VERSION: fails unless that release is live, with the service's log, and its post hook was the last to run.
has() { diff -r -x log "$1" "$LIVE/" && [ -e "$LIVE/log/kept" ] && [ "$(tail -n 1 started)" = "$1" ] && echo "has $1"; }

go_back() { st-history dest "$@" 2>/dev/null | st-apply 2>/dev/null | jq -r .status; }

# upgrade_and_go_back: what every strategy must do. The store is gone for the rollbacks, so they use the old cache.
upgrade_and_go_back() {
	run 'kept <(old st-history dest --json) <(st-history dest --json)'
	run 'st-history dest --json | jq -c "[.live, .restorable]"'
	run 'consul_event e3 3 "$(cat v3.url)" | stretcher --json 2>/dev/null | jq -r .status'
	run 'stretcher --dry-run --exit-code --json <v3.url 2>/dev/null | jq -c "[.archive.downloaded, .result.changed]"'
	publish v4
	run 'stretcher --json <v4.url 2>/dev/null | jq -c "[.status, .archive.downloaded < .archive.size / 5]"; has v4'
	mv store gone
	run 'go_back --previous; has v3'
	run 'go_back --id "$(basename "$(cat v2.url)" .yml)"; has v2'
	run 'old go_back --id "$(basename "$(cat v4.url)" .yml)"; has v4 # the way back to 1.0.0 is open too'
}

test_rsync() {
	old_host rsync 'excludes: [/log/]'
	upgrade_and_go_back
}

test_symlink() {
	old_host symlink 'shared: [log/]' 'keep: 3'
	upgrade_and_go_back
	run 'cat dest/releases/*/version | sort | xargs'
}

test_a_failed_release_is_rolled_back_to_one_of_the_old_binaries() {
	local strategy
	for strategy in 'rsync|excludes: [/log/]' 'symlink|shared: [log/]'; do
		rm -rf dest state cache store v[1-4]
		old_host "${strategy%|*}" "${strategy#*|}"
		printf '%s\n' 'rollback: auto' "health: {command: test ! -e $LIVE/only-v4, timeout: 100ms}" >>deploy.yml
		publish v4
		run 'stretcher --json <v4.url 2>/dev/null | jq -r .status; has v3'
	done
}

# Each host has v1, and downloads only what has changed. The index or the patch is of the other release.
test_archives_and_indexes_in_s3_serve_both_releases() {
	local packer host
	start_s3
	echo "dest: $WORK/dest" >deploy.yml
	for packer in old new; do
		rm -rf v1 v2
		TO=s3://releases/$packer/ old publish v1
		TO=s3://releases/$packer/ "$packer" publish v2
		for host in old new; do
			rm -rf dest state cache
			"$host" stretcher <v1.url
			run "$host stretcher --json <v2.url 2>/dev/null |
	jq '.archive.downloaded < .archive.size / 5' && diff -r v2 dest # packed by $packer"
		done
	done
}

test_a_signature_of_either_release_is_accepted_by_the_other() {
	need minisign
	minisign -G -W -p key.pub -s key.sec
	minisign -G -W -p other.pub -s other.sec
	echo "dest: $WORK/dest" >deploy.yml
	STRETCHER_SECRET_KEY=key.sec old publish v1
	STRETCHER_SECRET_KEY=key.sec new publish v2
	run 'for key in key other; do st-fetch --public-key $key.pub <v1.url | jq -r .status; done 2>/dev/null'
	run 'for key in key other; do old st-fetch --public-key $key.pub <v2.url | jq -r .status; done 2>/dev/null'
}

test_an_old_store_is_pruned_and_promoted() {
	old_host rsync
	run 'st-prune file://$WORK/store/ --keep 2 --min-age 0s --no-consul --delete >/dev/null 2>&1'
	run 'ls store | sed "s/^[0-9a-f]*//" | sort | uniq -c'
	rm -rf dest state cache
	run 'for n in 1 2; do old stretcher --json <v$n.url | jq -r .status; done 2>/dev/null'
	run 'st-pack --from "$(cat v3.url)" --to file://$WORK/promoted/ 2>/dev/null | st-push 2>/dev/null |
	jq -r .manifest_url | old stretcher 2>/dev/null && diff -r v3 dest'
}

CORE=(rsync symlink)
run_tests
