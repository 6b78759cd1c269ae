#!/usr/bin/env bash
# Hooks with once and irreversible, and report_lines, on real agents.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/fleet.sh
. "$TESTS/lib/fleet.sh"
# shellcheck source=tests/lib/rollout.sh
. "$TESTS/lib/rollout.sh"

CORE=(a_failure_stops_every_host)

setup() { start_agents a1 a2 b1; }

# migration [COMMAND [KEYS]]: a once hook that lists its host in the file "migrations", and then runs the command.
migration() { echo "{name: migrate, once: true, run: 'echo \$HOST >>$WORK/migrations; ${1:-true}'${2:+, $2}}"; }

# until_go: a command that lasts until the file "go" exists.
until_go() { echo "until [ -e $WORK/go ]; do sleep 0.05; done"; }

# together N: pre hooks that end with a once hook, which no host reaches before N have stopped their service.
together() { printf '%s\n    - %s' "until [ \$(grep -c ^pre $WORK/hooks) -ge $1 ]; do sleep 0.05; done" "$2"; }

# waiting N: waits until so many hosts wait for the hook.
waiting() { wait_for "[ \$(grep -l 'waiting for .* (migrate)' ?[12]/log | wc -l) = $1 ]"; }

# verdict: waits for the verdict on the current announcement, and prints it with its reason.
verdict() { { st-status web --wait --json 2>/dev/null || true; } | jq -r '[.state, .reason // empty] | join(": ")' | anonymous; }

migrations() { echo "migrations: $(wc -l <migrations)"; }

# others: the hosts that have not run the hook.
others() { printf '%s\n' a1 a2 b1 | grep -vxf migrations; }

test_one_host_runs_it_while_the_others_wait() {
	fleet_up a1 a2 b1
	PRE=$(migration "$(until_go)") build v1
	ship v1
	waiting 2
	run 'grep -c ^post hooks'
	touch go
	run 'verdict; versions a1 a2 b1; migrations'
	finished 1 a1 a2 b1
	run 'ship v1 >/dev/null 2>&1; verdict; grep -c ^post hooks; migrations'
	PRE=$(migration) build v2
	run 'ship v2 >/dev/null 2>&1; verdict; versions a1 a2 b1; migrations'
}

test_a_rollout_and_a_late_host() {
	fleet_up a1 a2
	POST=$(migration) build v1 'rollout: {canary: [1, 100%]}'
	run 'ship v1 >/dev/null 2>&1; verdict; versions a1 a2; migrations'
	defer "$TESTS/lib/service stop $WORK/b1/pid"
	watch_key b1
	finished 1 b1
	run 'versions b1; migrations; grep migrate b1/log | anonymous'
}

test_a_failure_stops_every_host() {
	fleet_up a1 a2 b1
	PRE=$(together 3 "$(migration "$(until_go); seq 5; test -e $WORK/fixed")") build v1
	sed -i 's/^commands:/&\n  report_lines: 2/' v1.yml
	ship v1
	waiting 2
	touch go
	finished 1 a1 a2 b1
	run 'verdict; statuses a1 a2 b1; migrations; versions $(others)'
	run 'jq -c "select(.error).error" ?[12]/records'
	ship v1
	finished 2 a1 a2 b1
	run 'verdict; migrations; grep -c ^pre hooks'
	run 'st-fleet resume web 2>&1 >/dev/null | anonymous'
	touch fixed
	run 'st-fleet resume web --once=retry >/dev/null 2>&1; verdict; versions a1 a2 b1; migrations'
}

test_max_failures_does_not_excuse_it() {
	fleet_up a1 a2 b1
	PRE=$(migration false) build v1 'rollout: {max_failures: 5}'
	ship v1
	finished 1 a1 a2 b1
	run 'verdict; statuses a1 a2 b1; migrations; grep -c ^pre hooks; versions $(others)'
	PRE=$(migration) build v2 'rollout: {}'
	run 'ship v2 >/dev/null 2>&1; verdict; versions a1 a2 b1; migrations'
}

test_the_runner_is_killed() {
	fleet_up a1 a2 b1
	defer "touch $WORK/go"
	PRE=$(migration "echo \$PPID >$WORK/runner; $(until_go)") build v1 'rollout: {}'
	ship v1
	wait_for 'test -s runner'
	kill -KILL "$(cat runner)"
	run 'verdict; migrations; versions $(others)'
	touch go
	run 'st-fleet resume web --once=done >/dev/null 2>&1; verdict; versions a1 a2 b1; migrations'
}

test_no_rollback_or_restart_repeats_it() {
	local first
	fleet_up a1
	POST=$(migration) build v1
	first=$(ship v1 | tee record | jq -r .release)
	st-status --wait <record
	# From here on, only the kind of job can keep the hook from running.
	consul kv delete stretcher/v1/web/control/once
	run 'st-fleet restart web >/dev/null 2>&1; verdict; grep -c "^post v1" hooks; migrations'
	PRE="{run: 'true', name: drop, irreversible: true}" POST='exit 1' build v2 'rollback: auto'
	ship v2
	finished 3 a1
	run 'versions a1; migrations; grep irreversible a1/log'
	build v3
	ship v3 | st-status --wait
	run "on a1 st-history a1/dest --id $first 2>/dev/null | on a1 st-apply 2>&1 | grep migrate; versions a1"
	ship v3 | st-status --wait
	run "st-fleet rollback web --to $first 2>&1 | grep -c irreversible"
	consul kv delete stretcher/v1/web/control/once
	run "st-fleet rollback web --to $first >/dev/null 2>&1; verdict; versions a1; migrations"
}

test_the_output_of_a_failed_health_command() {
	local name
	serve a1
	build v1 'health: {command: "echo one; echo two; false", timeout: 1s, interval: 0.5s}'
	sed '/^app:/d' v1.yml >quiet.yml
	sed 's/^commands:/&\n  report_lines: 1/' quiet.yml >loud.yml
	for name in quiet loud; do
		st-pack v1 --manifest $name.yml --to "file://$WORK/store/" | st-push | jq -r .manifest_url >$name.url
		run "on a1 stretcher --json <$name.url 2>/dev/null | jq .error.output"
	done
}

test_without_consul() {
	local url
	PRE=$(migration true 'irreversible: true') build v1
	url=$(st-pack v1 --manifest v1.yml --to "file://$WORK/store/" | st-push | jq -r .manifest_url)
	echo "$url" >url
	run 'on a1 env CONSUL_HTTP_ADDR=127.0.0.1:1 stretcher <url 2>&1 | grep -A1 "needs Consul"; ls hooks migrations'
	run 'on a1 env CONSUL_HTTP_ADDR=127.0.0.1:1 stretcher --dry-run <url 2>&1 | grep migrate'
}

test_a_token_without_the_rights() {
	local rules='agent_prefix "" { policy = "read" } key_prefix "stretcher/v1/" { policy = "read" }
		key_prefix "stretcher/v1/web/hosts/" { policy = "write" }
		key "stretcher/v1/web/control/announcement" { policy = "write" }'
	start_consul -hcl='primary_datacenter="dc1"' \
		-hcl='acl { enabled = true, default_policy = "deny", tokens { master = "root", agent = "root" } }'
	export CONSUL_HTTP_TOKEN=root
	wait_for 'api acl/token/self'
	scrub "$(api agent/self | jq -r .Config.NodeName)(?=;)" NODE
	printf '%s\n' 'app: web' 'commands:' "  pre: [touch $WORK/ran, {run: 'true', once: true}]" >deploy.yml
	CONSUL_HTTP_TOKEN=$(token "$rules") run 'echo file://$WORK/deploy.yml | stretcher 2>&1 | grep -A1 "more rights"; ls ran'
	rules+=' key "stretcher/v1/web/control/once" { policy = "write" }'
	CONSUL_HTTP_TOKEN=$(token "$rules") run 'echo file://$WORK/deploy.yml | stretcher 2>&1 | grep -c "create a session"; ls ran'
	rules+=' session_prefix "" { policy = "write" }'
	CONSUL_HTTP_TOKEN=$(token "$rules") run 'echo file://$WORK/deploy.yml | stretcher 2>/dev/null; ls ran'
}

# token RULES: prints a new token.
token() {
	jq -n --arg rules "$1" --arg name "p$RANDOM" '{Name: $name, Rules: $rules}' | api acl/policy -X PUT -d @- |
		jq '{Policies: [{ID}]}' | api acl/token -X PUT -d @- | jq -r .SecretID
}

# refused LINE...: records what st-fetch says of a manifest.
refused() {
	printf '%s\n' "$@" >deploy.yml
	run "echo file://\$WORK/deploy.yml | st-fetch >/dev/null # $*"
}

test_bad_manifests() {
	refused 'commands: {pre: [{run: migrate, once: true}]}'
	refused 'app: web' 'commands: {pre: [x], success: [{run: mail, once: true}]}'
	refused 'app: web' 'commands: {pre: [x]}' 'rollout: {canary: [5, 2]}'
	refused 'app: web' 'commands: {pre: [x]}' 'rollout: {bake: manual}'
	refused 'commands: {pre: [x], report_lines: 101}'
}

run_tests
