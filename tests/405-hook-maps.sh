#!/usr/bin/env bash
# Hooks that are written as maps: name, dir, user and timeout.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"

# version NAME [LINE...]: a release whose bin/say prints its arguments, its version and its directory.
version() {
	files "$1" "bin/say=echo \"\$* in $1 at \$PWD\""
	chmod +x "$1/bin/say"
	release "$@"
	scrub '\d{8}T[\d.]+Z-' ''
}

# with_accounts COMMAND...: runs it where /etc/passwd and /etc/group are the test's own files.
with_accounts() {
	unshare -m bash -c 'mount --bind passwd /etc/passwd && mount --bind group /etc/group && "$@"' - "$@"
}

accounts() {
	need_root
	unshare -m true || skip 'needs mount namespaces'
	printf '%s\n' root:x:0:0::/root:/bin/sh app:x:4001:4001::/home/app:/bin/false >passwd
	printf '%s\n' root:x:0: app:x:4001: web:x:4002:app logs:x:4003: >group
	echo 'echo "$(id -u) $(id -G) $HOME $USER $LOGNAME" >/dev/stderr' >identity
}

test_dir_is_the_releases_own_with_symlink() {
	local name
	for name in v1 v2; do
		version $name 'sync_strategy: symlink' 'rollback: auto' \
			'health: {command: {run: bin/say health && ! grep -q v2 bin/say, name: selftest, dir: .}, interval: 1m, timeout: 59s}' \
			commands: '  pre: [{run: bin/say pre, name: migrate, dir: .}, pwd, {run: pwd, dir: /}]' \
			'  post: {run: ./say post, dir: bin}' '  rollback: [{run: bin/say rollback, dir: .}]' \
			'  success: [{run: bin/say success, dir: .}]' '  failure: [{run: bin/say failure, dir: .}]'
	done
	run 'deploy v1'
	run 'deploy v2'
}

test_dir_is_dest_with_rsync() {
	version v1 commands: '  pre: [{run: bin/say pre, dir: .}]' '  failure: [{run: echo never, dir: .}, echo told]'
	run 'deploy v1'
	rm -r cache # v1 is packed again, and has the same checksum only within the same second
	version v1 commands: '  post: [{run: bin/say post, dir: .}]'
	run 'deploy v1'
	version v2 'rollback: auto' commands: '  pre: [{run: bin/say pre, dir: .}]' '  post: [{run: echo never, dir: bin/say}]'
	run 'deploy v2'
}

test_the_history_keeps_the_options() {
	version v1 commands: '  post: [{run: bin/say post, dir: .}]'
	version v2
	deploy v1
	deploy v2
	run 'st-history dest --previous | st-apply >/dev/null'
}

test_failure_hook_of_a_release_that_never_arrived() {
	version v1 'sync_strategy: symlink' commands: '  failure: [{run: echo never, dir: .}, {run: pwd, dir: /}]'
	deploy v1
	rm -r v1.tar.gz cache
	run 'deploy v1 --retry 0'
}

test_own_timeout_wins() {
	echo 'commands: {timeout: 1ms, pre: [{run: sleep 0.1, timeout: 1m}, {run: exec sleep 60, name: nap, timeout: 50ms}]}' >m.yml
	run 'deploy m'
}

test_user() {
	accounts
	cat >m.yml <<-'EOF'
		env: {HOME: /everyone}
		commands:
		  pre:
		    - {run: sh identity, user: app}
		    - {run: sh identity, user: 4001}
		    - {run: sh identity, user: 'app:logs'}
		    - {run: sh identity, user: '5000:5001'}
		    - echo "$(id -u) $HOME"
		  success: [{run: tail -n 1 /dev/stdin, user: app}]
	EOF
	run 'echo "file://$PWD/m.yml" | with_accounts stretcher'
}

test_unknown_user() {
	accounts
	for user in new 5000 app:new; do
		version v1 commands: "  post: [{run: sh identity, user: '$user'}]"
		run 'st-verify <v1.yml 2>/dev/null | with_accounts st-apply >/dev/null; ls dest'
	done
	echo 'commands: {pre: ["echo new:x:4005:4005::/new: >>passwd", {run: sh identity, user: new}, {run: sh identity, user: old}]}' >m.yml
	run 'echo "file://$PWD/m.yml" | with_accounts stretcher'
}

test_dir_that_the_user_cannot_enter() {
	accounts
	mkdir -m 700 private
	scrub 'fork/exec \S+:' 'fork/exec sh:'
	echo "commands: {pre: [{run: echo never, user: app, dir: $WORK/private}]}" >m.yml
	run 'echo "file://$PWD/m.yml" | with_accounts stretcher'
}

test_user_without_root() {
	accounts
	need setpriv
	cp "$BIN/st-apply" .
	install -d -o 4001 state
	for user in app root; do
		echo "commands: {pre: [echo first, {run: sh identity, user: $user}]}" >m.yml
		run 'st-verify <m.yml | with_accounts setpriv --reuid 4001 --regid 4001 --clear-groups ./st-apply >/dev/null'
	done
}

test_dry_run() {
	version v1 'health: {command: {run: bin/say, dir: .}}' commands: \
		'  pre: [{run: bin/migrate, name: migrate, dir: ., user: no-such-user, timeout: 5m}, echo plain]'
	run 'deploy v1 --dry-run'
}

test_record() {
	need jq
	echo 'commands: {pre: [echo a, {run: echo b}, {run: pwd, dir: /}]}' >m.yml
	run 'st-verify <m.yml | jq -c .manifest'
	run "st-verify <m.yml | jq -c '.manifest.commands.pre[2].only_if = \"x\"' | st-apply"
	run "st-verify <m.yml | jq -c '.manifest.commands.pre[2].dir = \".\"' | st-apply"
}

run_tests
