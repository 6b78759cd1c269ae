#!/usr/bin/env bash
# The systemd units' commands and the examples, on real agents.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/units.sh
. "$TESTS/lib/units.sh"

export UNIT=$ROOT/packaging/stretcher@.service
export CHANNEL_UNIT=$ROOT/packaging/stretcher-channel@.service

# shellcheck disable=SC2119 # no further agent arguments
setup() { start_consul; }

# start_unit NAME: does what systemd does with the unit's ExecStart, and like it leaves no signal ignored.
start_unit() {
	spawn "$1.log" perl -e '$SIG{HUP} = "DEFAULT"; exec @ARGV' \
		env "$(unit_setting stretcher@unit Environment)" sh -c "exec $(unit_setting stretcher@unit ExecStart)"
}

# With KillMode=process, stopping the unit is KillSignal to its first process and to no other.
# consul watch passes SIGTERM on in only some runs, as that races with its exit, so the setting is recorded too.
test_restarting_the_unit_ends_no_deploy_and_no_daemon() {
	local watch
	files v1 app=one
	release v1 commands: '  pre: ["sleep 100 & echo $! >daemon", "until [ -e go ]; do sleep 0.05; done"]' '  post: [touch post-ran]'
	defer "kill \$(cat $WORK/daemon)"
	# A deploy that got the signal would end its hook almost at once.
	STRETCHER_GRACE_PERIOD=1ms start_unit first
	watch=$!
	consul kv put deploy/unit "file://$WORK/v1.yml"
	wait_for 'test -s daemon'
	kill -s "$(unit_setting stretcher@unit KillSignal | grep . || echo TERM)" $watch
	wait $watch || true
	start_unit second
	wait_for 'grep waiting second.log'
	touch go
	wait_for 'grep "handled at" second.log'
	run 'grep ^Kill "$UNIT"; grep -c warning first.log; tail -qn 1 first.log second.log; ls post-ran; kill -0 "$(cat daemon)"'
}

channel_command() { unit_setting stretcher-channel@web ExecStart; }

# To stop this unit, systemd sends SIGTERM to its first process and waits for that.
test_stopping_the_channel_unit_lets_the_deploy_be_reported() {
	local watch
	files v1 app=one
	release v1 commands: '  pre: ["sleep 100 & echo $! >daemon", "until [ -e go ]; do sleep 0.05; done"]' '  post: [touch post-ran]'
	defer "kill \$(cat $WORK/daemon)"
	export CHANNEL=file://$WORK/channel
	echo "file://$WORK/v1.yml" | st-push --channel "$CHANNEL"
	STRETCHER_NAME=web1 STRETCHER_GRACE_PERIOD=1ms spawn watch.log sh -c "exec $(channel_command)"
	watch=$!
	wait_for 'test -s daemon'
	kill $watch
	wait_for 'grep "waiting for the handler" watch.log'
	touch go
	wait $watch
	run 'grep -E "^(Kill|TimeoutStop)" "$CHANNEL_UNIT"; ls post-ran; kill -0 "$(cat daemon)"'
	run 'st-status --channel "$CHANNEL" --json | jq -c ".hosts[] | [.host, .state]"'
}

test_the_channel_unit_needs_a_channel() {
	run 'grep ^RestartPrevent "$CHANNEL_UNIT"; env -u CHANNEL sh -c "exec $(channel_command)"'
	run 'CHANNEL= sh -c "exec $(channel_command)"'
}

test_the_watches_file() {
	printf 'data_dir = "%s"\nbind_addr = "127.0.0.1"\n' "$WORK" >agent.hcl
	run 'consul validate -quiet agent.hcl "$TESTS/../examples/consul-watches.json"'
	run 'jq -r ".watches[].args | join(\" \")" "$TESTS/../examples/consul-watches.json" | while read -r handler; do echo null | $handler; done'
}

test_the_serf_handler() {
	files v1 app=one
	release v1
	DEPLOY_LOG=$WORK/log start_serf "user:deploy,query:deploy=$ROOT/examples/serf-handler.sh"
	run 'serf query -rpc-addr="$SERF_RPC" -timeout 5s -format json deploy "file://$WORK/v1.yml" | jq -c .Responses; cat dest/app'
}

# The playbook is run by a stand-in, which shows where and how the real program would be.
test_publishing_the_ansible_manifest() {
	files build site.yml=playbook .git/HEAD=x
	files stand-in 'ansible-playbook=#!/bin/sh'
	echo 'echo "$(cat site.yml): $*" >>"$WORK/runs"' >>stand-in/ansible-playbook
	chmod +x stand-in/ansible-playbook
	consul services register -name config
	spawn watch.log env PATH="$WORK/stand-in:$PATH" CONFIG_DEST="$WORK/dest" consul watch -type key -key deploy/config stretcher
	wait_for 'consul catalog services | grep config'
	run '"$TESTS/../examples/publish.sh" build "$TESTS/../examples/ansible.yml" "file://$WORK/store" deploy/config 2>&1 | tail -n 1; cat runs; ls -A dest/current/'
}

# any_canary: hides which host went first.
any_canary() { perl -pe 's/ran on [abc][12]$/ran on one host/; $_ = join(" ", sort split) . "\n" if /^v/'; }

test_the_fleet_demo() {
	need webapp
	run 'TMPDIR=$WORK "$TESTS/../examples/demo-fleet.sh" 2>/dev/null | grep -E "^(==|state: [a-z]+$|v[12] )" | any_canary; ls'
}

run_tests
