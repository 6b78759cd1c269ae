#!/usr/bin/env bash
# st-prune beside a fleet: what Consul makes it keep, its token, and a release's whole life.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/fleet.sh
. "$TESTS/lib/fleet.sh"
# shellcheck source=tests/lib/publishing.sh
. "$TESTS/lib/publishing.sh"
# shellcheck source=tests/lib/pruning.sh
. "$TESTS/lib/pruning.sh"

setup() { start_agents a1 b1; }

# announce NAME [FLAG...]: stores a new build, and announces it by the key.
announce() {
	make_build "$1"
	stored "$1"
	jq -r .manifest_url "$1.json" | st-push --key deploy/web "${@:2}"
}

keep_none() { prune "${TO:-file://$WORK/store/}" --keep 0 --min-age 0 "$@"; }

test_what_the_fleet_uses_stays() {
	begin a1 b1
	announce proven && hear a1 && hear b1
	announce unheard
	announce held && hear b1 && echo 'exit 1' >a1/held.sh && ! hear a1
	st-fleet hold web b1 --reason test
	announce paused --paused
	stored by_hand
	consul kv put deploy/web "$(jq -r .manifest_url by_hand.json)"
	stored unannounced && stored last
	run 'keep_none --delete'
	run 'left'
}

test_reports_that_do_not_say_what_is_live() {
	begin a1
	announce v1 && announce v2 && stored v3 && stored v4 && stored last
	report() { jq -c "{release, phase: \"$3\", status: \"$4\"}" "$2.json" | consul kv put "stretcher/v1/web/hosts/$1" -; }
	report old v3 'done' deployed # as 1.0.0 writes them
	run 'keep_none'
	report busy v4 staging pending
	run 'keep_none'
	consul kv put stretcher/v1/web/hosts/busy junk
	run 'keep_none --delete'
}

test_a_release_without_an_app_is_found_in_its_key() {
	begin
	echo 'dest: /srv/web' | tee v1.yml v2.yml >v3.yml
	stored v1 && stored v2 && stored v3
	jq -r .manifest_url v1.json | st-push --key sites/www
	run 'keep_none --key sites/ww --delete'
	run 'keep_none --key sites/www'
	run 'keep_none --delete'
}

test_an_announced_manifest_in_another_folder_keeps_the_archive() {
	begin a1
	stored v1 && stored v2
	mkdir production && sed 's|^dest.*|dest: /srv/production|' "store/$(manifest_of v1)" >production/web.yml
	echo "file://$WORK/production/web.yml" | st-push --key deploy/web
	run 'keep_none --delete'
}

# with RULES_EDIT COMMAND...: runs a command with a token of the example policy, changed by a sed script.
with() {
	local id
	id=$(sed "$1" "$ROOT/examples/policies/prune.hcl" | jq -Rs --arg name "p$RANDOM$RANDOM" '{Name: $name, Rules: .}' | api acl/policy -X PUT -d @- | jq -r .ID)
	CONSUL_HTTP_TOKEN=$(api acl/token -X PUT -d "{\"Policies\":[{\"ID\":\"$id\"}]}" | jq -r .SecretID) "${@:2}"
}

# tokens LIST_POLICY: without enable_key_list_policy, Consul leaves out of a list what a token may not read.
tokens() {
	start_consul -hcl='primary_datacenter="dc1"' \
		-hcl="acl { enabled = true, default_policy = \"deny\", enable_key_list_policy = $1, tokens { master = \"root\", agent = \"root\" } }"
	export CONSUL_HTTP_TOKEN=root
	wait_for 'api acl/token/self'
	stored v1 && announce v2 && stored v3
	run 'with "" keep_none'
	run 'CONSUL_HTTP_TOKEN= keep_none --delete'
	run 'with /deploy/d keep_none --delete'
	run 'with "s|web/\"|web/co\"|" keep_none --delete' # control/ and completed, but not hosts/
	echo 'dest: /srv/web' >bare.yml && stored bare
	run 'with "" keep_none --delete'
	run 'with "" keep_none --key deploy/web 2>/dev/null'
	printf 'app: {{ must_env "APP" }}\ndest: /srv/web\n' >templated.yml && stored templated
	run 'with "" keep_none --key deploy/web --delete'
	run 'left | grep -c yml'
}

test_tokens() { tokens false; }
test_tokens_with_the_list_policy() { tokens true; }

# whole_life STAGING PRODUCTION: packs, promotes and prunes. Then an empty host comes up, and the fleet goes back.
whole_life() {
	local name
	export STAGING=$1 PRODUCTION=$2
	begin a1
	printf 'app: web\ndest: '\''{{ must_env "HOST_DIR" }}/dest'\''\n' >production.yml
	for name in v1 v2 v3 v4; do
		printf 'app: staging\ndest: /srv/staging\n' >"$name.yml"
		TO=$STAGING stored "$name"
		st-pack --from "$(jq -r .manifest_url "$name.json")" --manifest production.yml --to "$PRODUCTION" | st-push --key deploy/web >promoted.json
		scrub "$(jq -r .release promoted.json)" "$name-promoted"
		case $name in v2 | v4) hear a1 ;; esac
	done
	run 'prune $PRODUCTION --keep 1 --min-age 0 --delete'
	enlist b1
	run 'hear b1 2>/dev/null; deployed a1 b1'
	run 'st-fleet rollback web >/dev/null 2>&1; hear a1 2>/dev/null; hear b1 2>/dev/null; deployed a1 b1'
	run 'st-status web --wait --timeout 20 >/dev/null'
}

test_whole_life_in_directories() { whole_life "file://$WORK/staging/" "file://$WORK/production/"; }

test_whole_life_from_gs_to_s3() {
	start_gcs
	WEED_MASTER_VOLUME_GROWTH_COPY_1=1 start_s3
	whole_life gs://releases/staging/ s3://releases/web/
}

CORE=(what_the_fleet_uses_stays whole_life_in_directories)
run_tests
