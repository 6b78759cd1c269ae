#!/usr/bin/env bash
# Every later release opens what release 1.1.0 added to the stored formats. The samples are never changed.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/frozen.sh
. "$TESTS/lib/frozen.sh"
# shellcheck source=tests/lib/upgrade.sh
. "$TESTS/lib/upgrade.sh"

SAMPLES=$TESTS/samples/frozen/1.1
export STRETCHER_BY=cy STRETCHER_RSYNC_VERBOSE=

setup() { open_origin; }

# url_of VERSION: prints the URL of a release in the origin, by its label.
url_of() { echo "$ORIGIN/$(grep -lw -- "$1" "$SAMPLES"/origin/????????????.yml | head -n 1 | xargs basename)"; }

# thaw: makes $WORK the frozen host web1. It has the dests web and site, and has watched two channels.
thaw() {
	local channel frozen here
	export HOST_DIR=$WORK
	cp -RP "$SAMPLES"/host/. .
	move_dests web site
	for channel in staging production; do
		frozen=$(key "file:///FROZEN/$channel"$'\n'web1 32) here=$(key "file://$WORK/$channel"$'\n'web1 32)
		mv "state/channels/$frozen" "state/channels/$here"
		sed -i "s/$frozen/$here/" state/dests/*.json
	done
	grep -rl /FROZEN state staging production | xargs sed -i "s|/FROZEN|$WORK|g"
}

# fields_in FILE...: prints the names of the fields in JSON files, and in the values of keys that they hold.
fields_in() {
	jq -r '.. | (objects, (strings | (fromjson?, (@base64d? | fromjson?)) | .. | objects)) | keys[]' "$@"
}

# sampled NAME 'NEW_SOURCE...' 'OLD_SOURCE...' SAMPLE...: fails unless the samples have each field
# that the first Go files declare, and those of 1.0.0 do not.
sampled() {
	# shellcheck disable=SC2086 # the patterns are to be expanded
	all_seen "new fields in $1" <(
		comm -23 <(cd "$ROOT/lib" && grep -ohP 'json:"\K\w+' $2 | sort -u) \
			<(cd "$OLD/src/lib" && grep -ohP 'json:"\K\w+' $3 </dev/null | sort -u)
	) <(fields_in "${@:4}")
}

test_every_new_field_has_a_sample() {
	need_old_release
	cd "$SAMPLES"
	run 'sampled Consul "internal/fleet/*.go internal/fleet/board/*.go job/rollout.go" \
	"internal/fleet/*.go job/rollout.go" consul/*'
	run 'sampled channels "internal/fleet/channel/*.go" "" host/{staging,production}/{channel,hosts/*}.json'
	run 'sampled dests "internal/host/state/[dh]*.go" "internal/state/[dh]*.go" host/state/dests/*.json'
	run 'sampled releases "internal/host/dest/releasedir/*.go" "internal/layout/*.go" host/site/{,shared/}.stretcher-*'
	run 'sampled records "job/*.go" "job/*.go" records/*'
}

# board NAME [HOST...]: starts Consul with the keys of a sample. Its one agent is the host a1; the others are
# only in the catalog. An export has no indexes, so the announcement and its key get a common one anew, as in a push.
board() {
	local host
	export HOST_DIR=$WORK
	start_consul -node=a1
	consul services register -name web
	for host in "${@:2}"; do
		curl -fs -X PUT "http://$CONSUL_HTTP_ADDR/v1/catalog/register" \
			-d "{\"Node\":\"$host\",\"Address\":\"127.0.0.1\",\"Service\":{\"Service\":\"web\"}}"
	done
	jq '(.[] | select(.key | endswith("/announcement")).value) |=
		(@base64d | fromjson | del(.triggers[0].id) | @base64) |
		map({KV: {Verb: "set", Key: .key, Flags: .flags, Value: .value}})' "$SAMPLES/consul/$1.json" |
		curl -fsS -X PUT -d @- "http://$CONSUL_HTTP_ADDR/v1/txn"
	wait_for "curl -fs http://$CONSUL_HTTP_ADDR/v1/health/service/web?passing | grep '\"zone\":\"a\"'"
}

hear() { curl -fs "http://$CONSUL_HTTP_ADDR/v1/kv/deploy/web" | stretcher --json 2>>log | jq -r .status; }

story() {
	st-fleet log web --json |
		jq -r '[.by, .action, .host, .reason, .labels.version, .detail, .outcome | values] | join(" ")'
}

hosts() { st-status web --json | jq -c '.state, (.hosts[] | [.host, .state, .labels.version, .detail | values])'; }

test_a_failure_is_shown_and_rolled_back() {
	board failed a2 b1
	run 'st-status web'
	run 'st-fleet rollback web >/dev/null 2>&1; hear; cat web/version'
}

test_a_pause_a_freeze_and_a_hold_stand() {
	board paused a2 b1
	run 'st-status web; story'
	run 'st-fleet approve web >/dev/null'
	run 'st-fleet thaw web >/dev/null; st-fleet approve web >/dev/null; st-fleet unhold web b1 >/dev/null'
	run 'st-fleet forget web c1 >/dev/null'
}

test_a_restart_is_resumed_as_one() {
	board restart a2 b1
	run 'hosts; curl -fs http://$CONSUL_HTTP_ADDR/v1/kv/deploy/web | st-fetch 2>/dev/null | jq .restart'
	run 'st-fleet resume web >/dev/null 2>&1; consul kv get stretcher/v1/web/control/announcement | jq .restart'
}

test_a_manifest_that_did_not_load_is_left() {
	board unloaded a2 b1
	consul kv put -flags 1 deploy/web "$ORIGIN/absent.yml" # the sample's key was written after its announcement
	run 'st-fleet rollback web >/dev/null; hear; cat web/version'
}

test_waves_go_on_and_an_irreversible_release_stays() {
	board waves a2 b1
	run 'hosts; consul kv get stretcher/v1/-services/web'
	run 'st-fleet rollback web >/dev/null'
	run 'st-fleet approve web >/dev/null 2>&1; hear; cat web/version; test ! -e migrated'
}

# The sample has no sessions, so a2 has died: once before it confirmed its slot, and once after.
test_a_slot_that_was_only_offered_is_no_failure() {
	board offered a2 b1
	run 'hosts'
}

test_a_slot_that_was_confirmed_is_lost() {
	board committing a2 b1
	run 'hosts'
}

test_once_hooks_that_have_run_do_not_run_again() {
	local name
	board long
	run 'story | wc -l; story | tail -n 1'
	for name in job-1 chosen job-34; do
		run "echo $ORIGIN/$name.yml | st-push --key deploy/web >/dev/null 2>&1; hear; test ! -e migrated"
	done
	consul kv delete stretcher/v1/web/control/once
	run 'echo $ORIGIN/job-1.yml | st-push --key deploy/web >/dev/null 2>&1; hear; cat migrated'
}

test_the_history_is_listed_and_what_a_killed_deploy_protects_is_kept() {
	thaw
	run 'st-history web --json 2>/dev/null | jq -c "[.status, .archive, .labels, .restorable]"'
	files web uploads/photo=kept stray=gone
	run 'localize $SAMPLES/records/history.json | st-apply 2>/dev/null | jq -r .status'
	run 'cat web/version web/uploads/photo; ls web'
	run 'jq -r .report.live.labels.version state/channels/*/hosts/web1.json # both channels learn what is live'
}

test_a_host_goes_on_from_its_copy_of_a_channel() {
	local channel=file://$WORK/production
	thaw
	touch -d '1 hour' {staging,production}/hosts/web1.json # or a slow run would find the heartbeats overdue
	run "for name in staging production; do
	st-status --channel file://$WORK/\$name --json | jq -c '.hosts[] | [.state, .health]'
done"
	rm production/hosts/web1.json
	spawn watch.log st-watch --interval 200ms --name web1 "$channel" stretcher
	wait_for 'ls production/hosts/web1.json'
	run "url_of web-3 | st-push --channel $channel 2>/dev/null | st-status --wait >/dev/null 2>&1; cat started"
}

test_a_path_that_was_being_carried_over_is_finished() {
	thaw
	echo new >"site/$(readlink site/current)/.stretcher-carried-uploads/late"
	run 'url_of site-5 | stretcher 2>/dev/null; cat site/current/{version,uploads/*}; ls -A site/shared'
	run 'cat site/releases/*/version | xargs'
}

test_the_spare_gives_its_files() {
	export HOST_DIR=$WORK
	cp -RP "$SAMPLES/site-spare" site
	chmod -R go-w site # as it was written, whatever the umask of this clone
	stat -c '%i %W' site/releases/.stretcher-spare/same >inode
	url_of site-5 | stretcher
	run 'stat -c "%i %W" site/current/same | diff - inode && cat site/current/{version,same}'
}

test_a_killed_prune_is_finished() {
	cp -R "$SAMPLES/pruned" store
	touch -d '1 week ago' store/*
	run 'ls store | grep -c st-prune'
	run 'st-prune file://$WORK/store --keep 1 --min-age 0 --no-consul --delete >/dev/null 2>&1; ls store'
}

test_the_index_names_a_removed_path() {
	files build version=next
	echo 'dest: /srv/owned' >deploy.yml
	run 'st-pack build --manifest deploy.yml --to file://$WORK/store/ --base "$(url_of owned-1)" --patches 0 \
	--diff 2>&1 >/dev/null | grep -w -e gone -e version'
}

test_an_archive_gives_its_owner_to_shared_directories() {
	need_root
	run 'url_of owned-1 | HOST_DIR=$WORK stretcher 2>/dev/null'
	run 'stat -c "%U:%G %n" owned/current/version owned/shared/log'
}

test_records_pass_a_stage_whole_and_deploy() {
	local record
	need_root
	for record in "$SAMPLES"/records/*.json; do
		localize "$record" | jq -c 'del(.archive)' >before
		st-verify <before >after 2>/dev/null || true
		run "kept before after && jq -r .status after # ${record##*/}"
	done
	run 'localize $SAMPLES/records/maps.json | st-verify 2>/dev/null | st-apply 2>&1 >/dev/null | grep -v ^st-apply'
}

CORE=(
	every_new_field_has_a_sample
	a_pause_a_freeze_and_a_hold_stand
	the_history_is_listed_and_what_a_killed_deploy_protects_is_kept
	the_spare_gives_its_files
	a_killed_prune_is_finished
)
run_tests
