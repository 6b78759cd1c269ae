#!/usr/bin/env bash
# The tutorial, as it is written, with nothing but the toolkit and the system's own programs.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/guide.sh
. "$TESTS/lib/guide.sh"

hosts_are() { wait_for "[ \"\$(st-status --json | grep -oE '\"state\": ?\"$1\"' | wc -l)\" -ge 3 ]"; }

# A reader takes a moment between two blocks.
before_block() {
	case $1 in
	st-status$'\n') hosts_are missing ;;
	web3/*exits*) hosts_are failed ;;
	web3/*) hosts_are rolled_back ;;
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
	run 'page "~~~sh" "false && true" "~~~"'
	run 'page "~~~sh" "true # exits 1" "~~~"'
	run 'page "~~~yaml" "app: web" "~~~"'
	run 'page "Run ~st-status web~."'
	run 'page Nothing.'
}

run_tests
