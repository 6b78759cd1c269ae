#!/usr/bin/env bash
# The tutorial, as it is written, with nothing but the toolkit and the system's own programs.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/guide.sh
. "$TESTS/lib/guide.sh"

# is STATE HOST...: waits until these hosts are in that state.
is() {
	local host
	for host in "${@:2}"; do wait_for "st-status | grep -E ' $host +healthy +$1 '"; done
}

# The page's pauses are enough on a machine at rest, but not beside the other tests.
before_block() {
	case $1 in
	sleep*st-status*) is missing web1 web2 web3 ;;
	web3/*exits*) is failed web3 ;;
	sleep*web3/*) is rolled_back web3 ;;
	esac
}

test_from_an_empty_directory_to_a_rollback() {
	unset STRETCHER_STATE_DIR STRETCHER_CACHE_DIR
	mkdir home
	HOME=$WORK/home PATH=$BIN:/usr/bin:/bin follow "$ROOT/docs/tutorial.md"
	run 'find . | sort; jobs -r'
}

# page LINE...: follows a page with these lines, in which ~~~ is a fence.
page() {
	printf '%s\n' "${@//\~/\`}" >page.md
	follow page.md
}

test_a_wrong_page_is_noticed() {
	run 'page "~~~sh" "echo one; echo two" "~~~" "~~~text" one two "~~~"'
	run 'page "~~~sh" "echo one; echo two" "~~~" "~~~text" two one "~~~"'
	run 'page "~~~sh" false true "~~~"'
	run 'page "~~~sh" "false | true" "~~~"'
	run 'page "~~~sh" "false &&" "  true" true "~~~"'
	run 'page "~~~sh" false "false # exits 1" "~~~"'
	run 'page "~~~sh" "true # exits 1" "~~~"'
	run 'page "~~~yaml" "app: web" "~~~"'
	run 'page "Run ~st-status web~."'
	run 'page Nothing.'
}

run_tests
