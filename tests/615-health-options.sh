#!/usr/bin/env bash
# The options of a health check's URL, from the manifest to the log. The health package tests each in depth.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"

setup() { need healthapp; }

# check URL [LINE...]: deploys a manifest that probes URL once.
check() {
	printf '%s\n' 'commands: {post: "true"}' health: "  url: $1" '  interval: 1m' '  timeout: 59s' "${@:2}" >m.yml
	deploy m 2>&1 | grep -v -e 'longer than the timeout' -e st-fetch -e 'post hook'
}

# serve NETWORK ADDRESS: starts the service, whose requests are then listed in the file of that name.
serve() {
	spawn requests healthapp "$@"
	wait_for 'grep -q listening requests'
}

test_socket_with_headers() {
	export TOKEN='hush $a'
	run 'check "unix://$WORK/app.sock:/up?key=hush"'
	serve unix app.sock
	run 'check "unix://$WORK/app.sock/up" "  headers: {Host: app.test, X-Token: \"{{ must_env \"TOKEN\" }}\"}"'
	run 'check "unix://$WORK/app.sock"'
	run 'cat requests'
}

test_certificate_and_redirect() {
	PORT=$(free_port)
	serve tls "127.0.0.1:$PORT"
	scrub 'tls: failed to verify certificate: .*' 'tls: failed to verify certificate'
	run 'check "https://localhost:$PORT/up"'
	run 'check "https://localhost:$PORT/up" "  insecure: true"'
	run 'check "https://localhost:$PORT/go?to=https://127.0.0.1:$PORT/up" "  insecure: true"'
}

run_tests
