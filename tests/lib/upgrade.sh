# shellcheck shell=bash
# Release 1.0.0 beside today's. Source it after the harness.

# need_old_release: sets OLD to the directory with its src and bin. Call it from setup.
need_old_release() {
	local status=0
	need git go flock
	OLD=$("$TESTS/upgrade/old-release" 2>"$SCRATCH/old-release.log") || status=$?
	[ "$status" != "$SKIP_STATUS" ] || skip "$(cat "$SCRATCH/old-release.log")"
	[ "$status" = 0 ] || fail "$(cat "$SCRATCH/old-release.log")"
	[ "$(old stretcher --version)" = "stretcher v1.0.0" ] || fail "$OLD does not hold release 1.0.0"
}

# old COMMAND... and new COMMAND...: run a command or a function with the binaries of 1.0.0, or with today's.
old() { PATH=$OLD/bin:$PATH "$@"; }
new() { PATH=$BIN:$PATH "$@"; }

# kept OLD_FILE NEW_FILE: fails unless each JSON value of the first has all its fields and values in the second.
kept() { perl "$TESTS/upgrade/compare.pl" json "$@"; }

# all_seen WHAT WANTED_FILE SEEN_FILE: counts the wanted names, and fails with those that were not seen.
all_seen() {
	local wanted
	wanted=$(sort -u "$2")
	echo "$(grep -c . <<<"$wanted") $1"
	! comm -23 - <(sort -u "$3") <<<"$wanted" | sed 's/^/not seen: /' | grep .
}

# fields_seen JSON_FILE GO_FILE...: fails unless the JSON has every field that these files of 1.0.0 declare.
fields_seen() {
	all_seen fields <(cd "$OLD/src" && grep -ohP 'json:"\K\w+' "${@:2}") <(jq -r '.. | objects | keys[]' "$1")
}

# leader: prints the host that grants the slots of the app web.
leader() { api kv/stretcher/v1/web/control/leader | jq -r '.[0] | select(.Session).Value | @base64d'; }

# until_state HOST STATE: waits until st-status gives a host of the app web this state.
until_state() { wait_for "st-status web --json | jq -e '.hosts[] | select(.host == \"$1\").state == \"$2\"'"; }
