#!/usr/bin/env bash
# Going back, st-push runs that race, and what Consul is told.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/fleet.sh
. "$TESTS/lib/fleet.sh"
# shellcheck source=tests/lib/publishing.sh
. "$TESTS/lib/publishing.sh"

setup() { start_agents a1 b1; }

# everywhere NAME: announces a build, which both hosts then hear of, with no st-status running.
everywhere() {
	pack "$1" | st-push --key deploy/web >"$1.record"
	hear a1 && hear b1
}

completed() { kv stretcher/v1/web/completed | jq -c '[.releases[].release]'; }

test_rollback() {
	begin a1 b1
	run 'st-push --rollback web'
	everywhere v1
	run 'st-push --rollback web'
	everywhere v2
	everywhere v3
	echo 'exit 1' >b1/v4.sh
	everywhere v4 || true
	run 'jq -r .release v[1-4].record; completed'
	watch_key a1 b1
	for _ in 1 2 3; do
		run 'st-push --rollback web | st-status --wait >/dev/null; deployed a1 b1; completed'
	done
	run 'st-push --rollback web | st-status --wait'
}

test_rollback_passes_over_a_failed_release() {
	begin a1 b1
	everywhere v1
	echo 'exit 1' >b1/v2.sh
	everywhere v2 || true
	everywhere v3
	watch_key a1 b1
	run 'st-push --rollback web | st-status --wait >/dev/null; deployed a1 b1'
}

test_rollback_from_an_old_release_that_fails_this_time() {
	begin a1 b1
	everywhere v1
	everywhere v2
	echo 'exit 1' >b1/v1.sh
	st-push --key deploy/web <v1.record
	hear a1
	hear b1 || true
	run 'states'
	watch_key a1 b1
	run 'st-push --rollback web | st-status --wait >/dev/null; deployed a1 b1'
}

test_host_that_leaves_the_catalog_as_it_fails() {
	begin a1 b1
	echo 'consul services deregister -id=web; exit 1' >b1/v1.sh
	everywhere v1 || true
	wait_for '[ "$(passing)" = 1 ]'
	run 'st-status --wait <v1.record'
}

# back_from_latest [PACK_FLAG...]: announces two builds by the name latest.yml, and goes back.
back_from_latest() {
	local name
	begin a1
	for name in v1 v2; do
		make_build "$name"
		st-pack "$name" --manifest "$name.yml" --to "file://$WORK/store/" "$@" | st-push
		echo "file://$WORK/store/latest.yml" | st-push --key deploy/web
		hear a1
	done
	watch_key a1
	run 'st-push --rollback web | st-status --wait >/dev/null; deployed a1'
}

test_rollback_to_a_release_announced_as_latest() { back_from_latest; }

test_rollback_to_a_signed_release_announced_as_latest() {
	need minisign
	minisign -GW -p key.pub -s key.sec
	scrub '-[0-9A-F]{16}\.' '-<key>.'
	STRETCHER_PUBLIC_KEY=$WORK/key.pub back_from_latest --secret-key key.sec
}

test_racing_pushes() {
	local name round pids
	begin a1 b1
	for name in v1 v2 v3 v4; do pack "$name" | st-push >"$name.record"; done
	for round in {1..12}; do
		[ "$round" != 12 ] || watch_key a1 b1
		pids=()
		for name in v1 v2 v3 v4; do
			st-push --key deploy/web <"$name.record" >"$name.announced" &
			pids+=($!)
		done
		for pid in "${pids[@]}"; do wait "$pid"; done
		[ "$(kv deploy/web)" = "$(kv stretcher/v1/web/control/announcement | jq -r .manifest_url)" ] ||
			fail "round $round: the key and the announcement differ"
	done
	name=$(basename "$(grep -lF "$(kv deploy/web)" v?.announced)" .announced)
	st-status --wait <"$name.announced"
	[ "$(deployed a1 b1)" = "$name $name" ] || fail "the hosts run $(deployed a1 b1), not $name"
	run 'for r in v?.announced; do st-status --json <$r | jq -r .state; done | sort'
}

test_url_too_long_for_an_event() {
	begin a1
	export TO
	TO=file://$WORK/$(printf '%0200d/%0200d' 0 0)
	scrub '0{200}' '<long>'
	scrub 'at \d+ bytes' 'at <n> bytes'
	run 'pack v1 | st-push --key deploy/web --event deploy | jq -c "{status, announcement}"'
	run 'ls -d 0*; consul kv get -keys'

	# The longest that st-push lets through is one that Consul takes.
	TO='' pack v1 | st-push
	start_http store
	local url="$HTTP_URL/latest.yml?"
	url+=$(printf "%0$((380 - 2 * 6 - 3 - ${#url}))d" 0)
	run 'echo $url | st-push --event deploy --node . --service . --tag . | jq -r .status'
	run 'echo ${url}0 | st-push --event deploy --node . --service . --tag . | jq -r .status'
}

test_no_secret_in_consul() {
	begin a1 b1
	mkdir store
	start_http store
	export TO="http://ci:hush-password@${HTTP_URL#http://}/?sig=hush-query"
	echo 'echo hush-output; false hush-argument' >b1/v2.sh
	watch_key a1 b1
	run 'pack v1 "env: {TOKEN: hush-env}" | st-push --key deploy/web | tee record | st-status --wait >/dev/null'
	pack v2 '    - false hush-argument' | st-push --key deploy/web
	await_states a1=failed b1=failed
	consul kv get -recurse stretcher/ >seen
	pack v3 | st-push >stored
	rm store/*.tar.gz
	run 'echo "${TO/\?/latest.yml?}" | st-push --key deploy/web >refused'
	echo "${TO/\?/latest.yml?}" | st-push --key deploy/web --allow-missing
	await_states a1=failed b1=failed
	consul kv get -recurse stretcher/ >>seen
	run 'st-status web'
	run 'grep -c xxxxx seen; grep hush seen record refused'
	run 'st-push --rollback web >/dev/null'
	run 'st-push --key deploy/web <record >/dev/null'
}

test_unreachable_consul() {
	begin a1
	pack v1 | st-push | jq -r .manifest_url >url
	run 'on a1 env CONSUL_HTTP_ADDR=127.0.0.1:1 stretcher <url'
	run 'deployed a1'
	run 'CONSUL_HTTP_ADDR=127.0.0.1:1 st-push --key deploy/web <url'
	run 'CONSUL_HTTP_ADDR=127.0.0.1:1 st-status web --wait'
}

test_manifest_without_app() {
	begin a1
	make_build v1
	sed -i '/^app:/d' v1.yml
	run 'st-pack v1 --manifest v1.yml --to file://$WORK/store/ | st-push --key deploy/web | st-status --wait'
	hear a1
	run 'deployed a1; consul kv get -recurse'
}

test_rollback_keeps_what_later_releases_exclude() {
	begin a1 b1
	everywhere v1
	everywhere v2
	pack v3 'excludes: [/uploads/]' | st-push --key deploy/web >/dev/null
	hear a1 && hear b1
	files a1/dest uploads/photo=kept stray=gone
	st-push --rollback web >/dev/null
	hear a1 && hear b1
	run 'deployed a1; ls a1/dest'
	run 'on a1 eval "st-history a1/dest --previous | st-apply" >/dev/null 2>&1; deployed a1; cat a1/dest/uploads/photo'
}

test_status_with_an_app_still_waits_for_the_pipeline() {
	begin a1 b1
	scrub '^! st-status: waiting for .*\n' '' # only a slow machine gets that far
	everywhere v1
	run '{ sleep 0.5; pack v2; } | st-push --key deploy/web 2>/dev/null | st-status web --wait --timeout 0.1 >/dev/null'
	run 'st-status web --wait <v1.record >/dev/null'
	hear a1 && hear b1
	st-pack nothing --manifest v1.yml --to "file://$WORK/store/" >failed.record || true
	run 'cat failed.record | { sleep 0.2; st-status web --wait; }'
	run 'st-status api <v1.record'
}

test_status_with_an_app_leaves_other_input_alone() {
	begin a1 b1
	everywhere v1
	run 'printf "web\nweb\n" | while read -r app; do st-status "$app" --wait >/dev/null; done'
	mkfifo idle
	run '{ st-status web --wait >/dev/null; } <>idle'
}

test_another_key_than_last_time_is_pointed_out() {
	begin a1 b1
	everywhere v1
	run 'pack v2 | st-push --key deploy/wbe | st-status --wait --timeout 0.1 >/dev/null'
}

# by_hand NAME SRC: writes a manifest of app web, as one would without st-pack.
by_hand() { printf 'app: web\nsrc: %s\nchecksum: %064d\ndest: /srv/web\n' "$2" 1 >"$1.yml"; }

# announce NAME [FLAG...]: gives st-push the file NAME.yml, from the server at $FROM or else as a file.
announce() { echo "${FROM:-file://$WORK}/$1.yml" | st-push --key deploy/web "${@:2}" >/dev/null; }

test_missing_archive() {
	begin a1
	start_http .
	: >empty.tar
	by_hand file "file://$WORK/none.tar"
	by_hand empty "$HTTP_URL/empty.tar"
	by_hand http "$HTTP_URL/none.tar"
	run 'announce file'
	run 'announce empty'
	run 'announce http --event deploy'
	run 'pack v1 >/dev/null; st-pack v1 --manifest v1.yml --to file://$WORK/store/ --url $HTTP_URL/stroe/ 2>/dev/null |
		st-push --key deploy/web >/dev/null'
	run 'consul kv get -keys; api event/list?name=deploy | jq "map(select(.Payload | @base64d | test(\"/http.yml\")))"'
	run 'announce http --allow-missing'
	by_hand late "$HTTP_URL/fault/404,ok/late.yml"
	run 'announce late --retry 1 --retry-wait 0.1'
	run 'grep -e late.yml -e HEAD.*tar "$HTTP_LOG"'
}

test_archive_that_only_the_hosts_can_judge() {
	begin a1
	start_http .
	by_hand denied "$HTTP_URL/fault/403/web.tar"
	by_hand unreachable http://127.0.0.1:1/web.tar
	by_hand variable "'{{ must_env \"MIRROR\" }}/web.tar'"
	by_hand mounted "file://$WORK/mnt/web.tar"
	run 'announce denied'
	run 'announce unreachable'
	run 'announce variable'
	run 'FROM=$HTTP_URL announce mounted'
	make_build v1
	run 'st-pack v1 --manifest v1.yml --to $HTTP_URL/ --url file://$WORK/mnt/ 2>/dev/null | st-push --key deploy/web >/dev/null'
}

test_missing_signature_or_index() {
	need minisign
	begin a1
	minisign -GW -p key.pub -s key.sec
	scrub '-[0-9A-F]{16}\.' '-<key>.'
	make_build v1
	st-pack v1 --manifest v1.yml --to "file://$WORK/store/" --secret-key key.sec | st-push >record
	rm store/*.tar.gz.*
	run 'st-push --key deploy/web <record >/dev/null'
	rm store/*.minisig
	run 'st-push --key deploy/web <record >/dev/null'
}

test_rollback_and_resume_need_the_archive() {
	begin a1 b1
	everywhere v1
	pack v2 'rollout: {max_unavailable: 1}' | st-push --key deploy/web
	st-push --halt web
	rm store/*.tar.gz
	kv stretcher/v1/web/control/announcement >before
	run 'st-push --resume web >/dev/null'
	run 'st-push --rollback web >/dev/null'
	run 'kv stretcher/v1/web/control/announcement | cmp - before'
	watch_key a1 b1
	run 'st-push --rollback web --allow-missing | st-status --wait >/dev/null; deployed a1 b1'
}

test_rollback_to_a_release_with_a_variable_src() {
	begin a1
	pack v1 | st-push
	sed 's|^src: .*/store/\([^"]*\).*|src: file://{{ must_env "HOST_DIR" }}/../store/\1|' store/latest.yml >variable.yml
	announce variable
	hear a1
	pack v2 | st-push --key deploy/web
	hear a1
	run 'st-push --rollback web >/dev/null'
	hear a1
	run 'deployed a1'
}

test_rollback_from_commands_leaves_the_files_that_are_live() {
	begin a1
	pack v1 | st-push --key deploy/web && hear a1
	pack v2 | st-push --key deploy/web && hear a1
	printf 'app: web\ncommands: {post: ["true"]}\n' >commands.yml
	announce commands && hear a1
	run 'st-push --rollback web >/dev/null'
	hear a1
	run 'deployed a1'
}

# pack_api NAME: prints st-pack's record of a build of app api.
pack_api() {
	make_build "$1"
	sed -i 's/^app: web/app: api/' "$1.yml"
	st-pack "$1" --manifest "$1.yml" --to "file://$WORK/api/" 2>/dev/null
}

test_key_of_another_app() {
	begin a1 b1
	everywhere v1
	pack_api api1 >api.record
	run 'st-push --key deploy/web <api.record | jq -c "{status, announcement}"'
	run 'ls api; consul kv get -keys stretcher/v1/; kv deploy/web'
	st-push --key deploy/api <api.record
	run 'st-push --key deploy/web --reuse-key <api.record >/dev/null'
	run 'pack_api api2 | st-push --key deploy/web >/dev/null'
	run 'st-push --key deploy/web <v1.record >/dev/null'
}

test_key_that_was_written_by_hand() {
	begin a1 b1
	pack v1 | st-push >record
	pack_api api1 | st-push >api.record
	consul kv put deploy/web "$(jq -r .manifest_url record)"
	run 'st-push --key deploy/web <api.record >/dev/null'

	# The header is for this release's server alone, so the other one refuses.
	start_http .
	consul kv put deploy/other "$HTTP_URL/fault/auth/store/latest.yml"
	run 'st-push --key deploy/other --header "Authorization: secret" <api.record >/dev/null'

	# A slip with consul kv put does not keep the key's own app from repairing it.
	st-push --key deploy/web <record
	consul kv put deploy/web "$(jq -r .manifest_url api.record)"
	hear a1
	run 'st-push --key deploy/web <api.record >/dev/null'
	run 'st-push --key deploy/web <record >/dev/null'

	printf 'commands: {post: ["true"]}\n' >no-app.yml
	run 'announce no-app'
}

test_event_of_another_app() {
	begin a1
	pack v1 | st-push --event shared
	run 'pack v2 | st-push --event shared >/dev/null'
	run 'pack_api api1 | st-push --event shared >/dev/null'
}

CORE=(
	rollback_passes_over_a_failed_release
	racing_pushes
	no_secret_in_consul
	unreachable_consul
	missing_archive
	key_of_another_app
)
run_tests
