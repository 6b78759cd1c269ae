#!/usr/bin/env bash
# The policies in examples/policies, with ACLs that deny by default and ask for "list"; how a handler gets its token; and TLS.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/fleet.sh
. "$TESTS/lib/fleet.sh"
# shellcheck source=tests/lib/publishing.sh
. "$TESTS/lib/publishing.sh"

setup() {
	local host acl='acl { enabled = true, default_policy = "deny", enable_key_list_policy = true,
		tokens { master = "root", agent = "root" } }'
	ACL=(-hcl='primary_datacenter="dc1"' -hcl="$acl")
	start_consul "${ACL[@]}"
	export CONSUL_HTTP_TOKEN=root
	wait_for 'api acl/token/self'
	for host in a1 b1; do
		start_consul_client "$host" "${host:0:1}" "${ACL[@]}"
		echo "$CLIENT_ADDR" >"$SCRATCH/$host.agent"
		: >"$SCRATCH/$host.app"
	done
	wait_for "[ \$(api catalog/nodes | jq 'map(select(.Meta.zone)) | length') = 3 ]"
}

# token NODE EDIT POLICY...: prints a new token with these policies, changed by a sed script.
token() {
	local policy id rules=()
	for policy in "${@:3}"; do
		id=$(sed -e "$2" -e "s/NODE/$1/" "$ROOT/examples/policies/$policy.hcl" |
			jq -Rs --arg name "p$BASHPID-$RANDOM" '{Name: $name, Rules: .}' | api acl/policy -X PUT -d @- | jq -r .ID)
		rules+=("$id")
	done
	jq -n '{Policies: [{ID: $ARGS.positional[]}]}' --args "${rules[@]}" | api acl/token -X PUT -d @- | jq -r .SecretID
}

# lacking PATTERN POLICIES COMMAND...: runs a command, as a1 would, without the rules that match.
lacking() {
	local policies
	read -ra policies <<<"$2"
	CONSUL_HTTP_TOKEN=$(token a1 "\\,$1,d" "${policies[@]}") "${@:3}"
}

# apply HOST: deploys what is in the file key, and prints the outcome.
apply() { on "$1" stretcher --json <key | jq -r .status; }

ROLLOUT='rollout: {drain: 0.1s, min_healthy_per_zone: 0, timeout: 20s}'

test_least_policies() {
	local host
	begin a1 b1
	for host in a1 b1; do CONSUL_HTTP_TOKEN=$(token "$host" '' host) watch_key "$host"; done
	build=$(token - '' build) reader=$(token - '' status)
	export build reader
	run 'pack v1 | CONSUL_HTTP_TOKEN=$build st-push --key deploy/web --event deploy | CONSUL_HTTP_TOKEN=$reader st-status --wait'
	wait_for 'kv stretcher/v1/web/completed'
	consul kv put deploy/web "$(pack v2 | st-push | jq -r .manifest_url)"
	wait_for '[ "$(kv stretcher/v1/web/completed | jq ".releases | length")" = 2 ]'
	run 'CONSUL_HTTP_TOKEN=$build st-push --rollback web | CONSUL_HTTP_TOKEN=$build st-status --wait >/dev/null'
	run 'deployed a1 b1; grep -i "denied\|warning" ?1/log'
	run "echo file://\$WORK/store/latest.yml | CONSUL_HTTP_TOKEN=\$reader st-push --key deploy/web >/dev/null"
}

test_least_policy_for_an_event_watch() {
	begin a1
	CONSUL_HTTP_TOKEN=$(token a1 's,key "deploy/web",event "tell",' host) watch_event tell a1
	run 'pack v1 | st-push --event tell | st-status --wait >/dev/null; deployed a1'
}

test_least_policy_for_rollouts() {
	local host
	begin a1 b1
	for host in a1 b1; do CONSUL_HTTP_TOKEN=$(token "$host" '' host host-rollout) watch_key "$host"; done
	build=$(token - '' build) reader=$(token - '' status)
	export build reader
	run 'pack v1 "$ROLLOUT" | CONSUL_HTTP_TOKEN=$build st-push --key deploy/web | CONSUL_HTTP_TOKEN=$reader st-status --wait >/dev/null'
	wait_for '[ "$(cat ?1/records | grep -c deployed)" = 2 ]'
	run 'states; grep -c draining a1/log b1/log; grep -i "denied\|warning" ?1/log'
	# The agent's log tells a host when its checks have run.
	spawn monitor curl -sN -D headers -H "X-Consul-Token: $(token a1 '' host)" "http://$(<"$SCRATCH/a1.agent")/v1/agent/monitor?loglevel=debug"
	wait_for 'on a1 api agent/self; grep HTTP headers'
	run 'head -n 1 headers | cut -d" " -f2'
}

test_least_policy_for_an_operator() {
	local host
	begin a1 b1
	for host in a1 b1; do CONSUL_HTTP_TOKEN=$(token "$host" '' host host-rollout) watch_key "$host"; done
	build=$(token - '' build) operator=$(token - '' operator) reader=$(token - '' status)
	export build operator reader
	pack v1 "$ROLLOUT" | CONSUL_HTTP_TOKEN=$build st-push --key deploy/web | st-status --wait
	pack v2 '  pre: [{run: "test -e $HOST_DIR/../mended", once: true}]' "$ROLLOUT" |
		CONSUL_HTTP_TOKEN=$build st-push --key deploy/web --paused | st-status --wait --until paused
	run 'for verb in approve halt "freeze --reason x"; do CONSUL_HTTP_TOKEN=$reader st-fleet $verb web >/dev/null; done'
	steer approve web || true
	touch mended
	run 'steer resume web --once=retry; steer restart web; steer hold web b1 --reason x; steer rollback web'
	run 'steer unhold web b1; steer freeze web --reason x; steer thaw web; deployed a1 b1; ! grep -i denied ?1/log'
	run 'CONSUL_HTTP_TOKEN=$reader st-fleet log web --json | jq -r .action | xargs'
}

# steer VERB...: runs st-fleet with the operator's token, and waits for the hosts. It prints only what goes wrong.
steer() {
	CONSUL_HTTP_TOKEN=$operator st-fleet "$@" 2>steer.log | st-status --wait >/dev/null 2>>steer.log || cat steer.log
	! grep denied steer.log && ! grep 'not in the' steer.log
}

test_a_build_token_without_the_newer_rules() {
	begin a1
	watch_key a1
	old=$(token - '/orders\|\/log/d' build)
	export old
	run 'pack v1 | CONSUL_HTTP_TOKEN=$old st-push --key deploy/web --by ana | st-status --wait >/dev/null 2>&1'
	run 'pack v2 | CONSUL_HTTP_TOKEN=$old st-push --key deploy/web --paused >/dev/null; kv deploy/web'
	run 'st-fleet log web --json | jq -r "[.by, .action, .outcome] | @tsv"'
}

test_a_list_needs_more_than_read() {
	begin a1
	pack v1 | st-push --key deploy/web
	run 'CONSUL_HTTP_TOKEN=$(token - s/list/read/ status) st-status web'
	# This token may list, and gets an empty list, as any token does without enable_key_list_policy.
	run 'CONSUL_HTTP_TOKEN=$(token - s/key_prefix/key/ status) st-status web'
	# A host whose manifest does not load finds its app by a list of all apps.
	rm store/*.yml
	CONSUL_HTTP_TOKEN=$(token a1 '' host) hear a1 || true
	run 'states'
}

test_the_unit_gives_its_token_to_the_handler() {
	local unit=$ROOT/packaging/stretcher@.service setting
	begin a1
	token a1 '' host >secret
	setting=$(sed -n "s,^#\(CONSUL_HTTP_TOKEN_FILE=\).*,\1$WORK/secret,p" "$ROOT/packaging/example.env")
	host_env a1
	spawn log env -u CONSUL_HTTP_TOKEN "${HOST_ENV[@]}" "$setting" WATCH_KEY=deploy/web sh -c "exec $(sed -n 's/^ExecStart=//p' "$unit")"
	run 'pack v1 | st-push --key deploy/web 2>/dev/null | st-status --wait >/dev/null'
}

test_a_watch_keeps_its_own_token() {
	begin a1
	pack v1 | st-push --key deploy/web
	host_env a1
	spawn log env -u CONSUL_HTTP_TOKEN "${HOST_ENV[@]}" consul watch -token "$(token a1 '' host)" -type key -key deploy/web 'stretcher; touch done'
	wait_for 'test -e done'
	run 'grep denied log; states'
}

test_the_watches_file_for_acls() {
	begin
	token c1 '' host >secret
	sed -e "s,HOST-TOKEN,$(<secret)," -e "s,/etc/stretcher/consul-token,$WORK/secret," -e "s,s3://releases/web/,file://$WORK/store/," \
		"$ROOT/examples/consul-watches-acl.json" >watches.json
	CLIENT_ADDR=127.0.0.1:$(free_port)
	echo "$CLIENT_ADDR" >"$SCRATCH/c1.agent"
	CONSUL_HTTP_TOKEN='' CONSUL_HTTP_ADDR=$CLIENT_ADDR HOST_DIR=$WORK/c1 spawn_consul c1 c "$CLIENT_ADDR" \
		-serf-lan-port="$(free_port)" -retry-join="$CONSUL_JOIN" "${ACL[@]}" -config-file=watches.json
	pack v1 | st-push --key deploy/web
	wait_for 'kv stretcher/v1/web/hosts/c1 | grep deployed'
	run 'deployed c1'
	CONSUL_HTTP_ADDR=$CLIENT_ADDR consul leave
}

test_build_host_lacks_a_rule() {
	begin a1 b1
	pack v1 | st-push --key deploy/web >record
	hear a1 && hear b1
	consul kv delete stretcher/v1/web/completed
	for rule in completed deploy/web announcement node_prefix; do
		run "lacking $rule build st-push --key deploy/web <record >/dev/null"
	done
	run 'lacking event build st-push --event deploy <record >/dev/null'
	# None of these has displaced the announcement.
	run 'st-status --wait <record >/dev/null'
	run 'lacking event build st-push --key deploy/web --event deploy <record | jq -c "{status, announcement}"'
	run 'pack v2 "$ROLLOUT" | lacking service build st-push --key deploy/web >/dev/null'
}

test_status_lacks_a_rule() {
	begin a1 b1
	pack v1 | st-push --key deploy/web
	hear a1
	for rule in deploy/web key_prefix service node_prefix; do
		run "lacking $rule status st-status web --wait >/dev/null"
	done
	# All the hosts that this token can see have the release.
	run 'CONSUL_HTTP_TOKEN=$(token - "s/node_prefix \"\"/node \"a1\"/" status) st-status web --wait'
	run 'CONSUL_HTTP_TOKEN= st-status web --wait'
	run 'CONSUL_HTTP_TOKEN=unknown st-status web --wait'
}

test_host_lacks_a_rule() {
	begin a1 b1
	pack v1 | st-push >record
	scrub '^! st-(?!.*(?:warning|denied)).*\n' ''
	for rule in ^agent hosts/ node_prefix; do
		st-push --key deploy/web <record && api kv/deploy/web >key
		run "STRETCHER_RSYNC_VERBOSE= lacking $rule host apply a1; states"
	done
	run 'kv stretcher/v1/web/completed'
}

test_host_lacks_a_rule_in_a_rollout() {
	begin a1 b1
	pack v1 "$ROLLOUT" | st-push >record
	scrub '^! st-(?!.*(?:warning|denied)).*\n' ''
	for rule in ^agent ^service node_prefix ^session leader hosts/ maintenance; do
		st-push --key deploy/web <record && api kv/deploy/web >key
		run "lacking $rule 'host host-rollout' apply a1; deployed a1"
	done
}

test_tls() {
	local port
	unset CONSUL_HTTP_TOKEN
	consul tls ca create
	consul tls cert create -server
	consul tls cert create -cli
	port=$(free_port)
	start_consul -hcl="ports { https = $port }" -hcl='verify_incoming_https = true' -hcl="ca_file = \"$WORK/consul-agent-ca.pem\"" \
		-hcl="cert_file = \"$WORK/dc1-server-consul-0.pem\"" -hcl="key_file = \"$WORK/dc1-server-consul-0-key.pem\""
	api agent/service/register -X PUT -d '{"Name":"web"}'
	wait_for 'api health/service/web?passing | jq -e ".[0].Node.Meta.zone"'
	export CONSUL_HTTP_ADDR=127.0.0.1:$port CONSUL_HTTP_SSL=true HOST_DIR=$WORK/s1
	run 'st-status web'
	export CONSUL_CACERT=$WORK/consul-agent-ca.pem
	run 'st-status web 2>/dev/null'
	export CONSUL_CLIENT_CERT=$WORK/dc1-cli-consul-0.pem CONSUL_CLIENT_KEY=$WORK/dc1-cli-consul-0-key.pem
	pack v1 | st-push --key deploy/web >record
	consul watch -type key -key deploy/web | stretcher
	run 'st-status --wait <record'
	run 'CONSUL_CACERT=none.pem st-status web'
}

CORE=(
	least_policies
	least_policy_for_rollouts
	a_list_needs_more_than_read
	the_unit_gives_its_token_to_the_handler
	host_lacks_a_rule_in_a_rollout
)
run_tests
