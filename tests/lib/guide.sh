# shellcheck shell=bash
# Follows a tutorial or a guide from top to bottom, and changes nothing in its commands. Source it after the harness.
#
#   A shell block     runs in the test's own shell, so cd and export last. Every command must succeed, unless it ends in
#                     the comment "# exits N". A block that begins with "# on HOST [and HOST]" runs on those hosts.
#   A YAML block      is saved under the name in its first line, a comment.
#   A text block      holds lines that the last shell block must have printed, in this order.

# before_block BLOCK: a test redefines it, to bring about what the page's text assumes at that point.
before_block() { :; }

# commands_of BLOCK: prints its commands, each ending in a zero byte. A command has lines until bash finds it whole.
commands_of() {
	local line command=
	while IFS= read -r line; do
		command+=$line$'\n'
		[[ $line != *\\ && -z $(bash -n <<<"$command" 2>&1) ]] || continue
		printf '%s\0' "$command"
		command=
	done < <(printf %s "$1")
	[ -z "$command" ] || printf '%s\0' "$command"
}

# evaluate COMMAND: runs it, and sets COMMAND_STATUS to the exit code of its last part that failed.
evaluate() {
	COMMAND_STATUS=0
	set +e -o pipefail
	trap 'COMMAND_STATUS=$?' ERR
	eval "$1"
	trap - ERR
	set -e +o pipefail
	jobs -pr >>"$CASE/pids"
}

run_here() {
	local command wanted
	for command; do
		wanted=0
		[[ ! $command =~ \#\ exits\ ([0-9]+)$'\n'$ ]] || wanted=${BASH_REMATCH[1]}
		evaluate "$command" >>"$CASE/printed" 2>&1 </dev/null
		[ "$COMMAND_STATUS" = "$wanted" ] || fail "exit $COMMAND_STATUS, not $wanted: $command$(cat "$CASE/printed")"
	done
}

run_block() {
	local commands name
	mapfile -d '' commands < <(commands_of "$1")
	before_block "$1"
	: >"$CASE/printed"
	if [[ $1 =~ ^\#\ on\ ([a-z0-9]+)(\ and\ ([a-z0-9]+))? ]]; then
		for name in "${BASH_REMATCH[1]}" ${BASH_REMATCH[3]:+"${BASH_REMATCH[3]}"}; do
			on "$name" "${commands[@]}" >>"$CASE/printed" 2>&1 </dev/null || fail "failed on $name: $1$(cat "$CASE/printed")"
		done
	else
		run_here "${commands[@]}"
	fi
}

# blur: hides what differs between runs: IDs, times, the user, the hosts that failed first, and the width of columns.
blur() {
	sed -E 's/\b[0-9a-f]{12}\b/ID/g; s/^[0-9-]{10} [0-9:]{5} +\S+/TIME USER/; s/ on web[0-9](, web[0-9])*/ on HOST/
		s/ +/ /g; s/ $//'
}

check_output() {
	local missing
	missing=$(blur <"$CASE/printed" |
		awk 'NR == FNR { shown[++n] = $0; next } $0 == shown[found + 1] { found++ } END { print shown[found + 1] }' \
			<(printf %s "$1" | blur | grep .) -)
	[ -z "$missing" ] || fail "not printed: $missing"$'\n'"$(cat "$CASE/printed")"
}

save_file() {
	[[ $1 =~ ^\#\ ([a-z.]+)$'\n' ]] || fail "a YAML block has no file name: $1"
	printf %s "$1" >"${BASH_REMATCH[1]}"
}

# follow PAGE
follow() {
	local steps step
	mapfile -d '' steps < <(perl "$TESTS/lib/docs.pl" steps "$1")
	[ ${#steps[@]} -gt 0 ] || fail "$1 has no steps"
	for ((step = 0; step < ${#steps[@]}; step += 2)); do
		case ${steps[step]} in
		sh) run_block "${steps[step + 1]}" ;;
		yaml) save_file "${steps[step + 1]}" ;;
		text) check_output "${steps[step + 1]}" ;;
		*) fail "this would not be run, so put it in a shell block: ${steps[step + 1]}" ;;
		esac
	done
}
