#!/usr/bin/env bash
# st-prune on the S3 server and the GCS emulator.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/pruning.sh
. "$TESTS/lib/pruning.sh"

s3_keys() { s3_curl 'releases?list-type=2&start-after=web%2F0-9' | grep -oP '(?<=<Key>)[^<]*' | named; }
gcs_keys() { curl -fsS "http://$STORAGE_EMULATOR_HOST/storage/v1/b/releases/o" | jq -r '.items[].name' | named; }

# cleans SCHEME PUT KEYS: prunes web/ in a bucket that also has a sibling, a sub-folder and a file of the user's.
cleans() {
	export TO=$1://releases/web/
	stored v1
	TO=$1://releases/web-staging/ stored staging
	TO=$1://releases/web/old/ stored nested
	echo hello >notes.txt
	"$2" notes.txt "${TO}notes.txt"
	stored v2
	scrub '(?<=did not write): .*' ''
	run 'prune $TO --keep 1 --min-age 1h --no-consul --delete'
	run 'prune ${TO%/} --keep 1 --min-age 0 --no-consul'
	run 'prune $TO --keep 1 --min-age 0 --no-consul --delete'
	run "$3"
	run 'echo ${TO}latest.yml | stretcher 2>/dev/null; cat dest/version'
	run "st-prune $1://releases --keep 1 --min-age 0 --no-consul --delete"
	run "st-prune $1://no-such-bucket/web/ --keep 1 --min-age 0 --no-consul --delete"
}

test_s3_with_the_releases_on_the_second_page() {
	WEED_MASTER_VOLUME_GROWTH_COPY_1=1 start_s3
	echo filler >filler
	s3_curl 'releases/web/0-[0001-1001].zip' -T filler >/dev/null
	cleans s3 s3_put s3_keys
}

test_gs() {
	start_gcs
	cleans gs gcs_put gcs_keys
}

CORE=(gs)
run_tests
