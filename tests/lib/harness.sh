# shellcheck shell=bash
# The harness of the golden tests. A script sources it, defines functions named
# test_*, and ends with run_tests. Each function runs under `set -e` in an empty
# directory, $WORK. What it records with run and tree is its transcript, which
# must equal tests/golden/<script>/<name>.txt.
#
#   tests/300-apply-sync.sh [NAME...]    one script, or some of its tests, after rebuilding stale binaries
#   UPDATE=1 tests/300-apply-sync.sh     rewrite its golden files
#   KEEP=1 tests/300-apply-sync.sh       keep the scratch directory
#   RACE=1 tests/300-apply-sync.sh       use binaries built with -race; a race report fails the test
#   BIN=DIR tests/300-apply-sync.sh      use the binaries in DIR, and build nothing
#
#   LEAN=1 tests/300-apply-sync.sh       run only the tests in CORE, as CI does
#
# A script may define setup, which runs once before its tests, in $SCRATCH. One that is costly
# lists its most important tests in the array CORE. Without that, all its tests are core.

set -u
TESTS=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
ROOT=$(dirname "$TESTS")
BIN=$("$TESTS/lib/binaries") || exit
SCRIPT=$(cd "$(dirname "$0")" && pwd)/$(basename "$0")
SCRATCH=$(cd "$(mktemp -d "${TMPDIR:-/tmp}/st-test.XXXXXX")" && pwd -P)
SELECTED=("$@")
SKIP_STATUS=77

chmod 755 "$SCRATCH"
umask 022
unset "${!STRETCHER_@}" "${!CONSUL_@}" "${!SERF_@}" "${!AWS_@}" "${!GOOGLE_@}"
unset http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY
export TESTS PATH="$BIN:$ROOT/.tools/bin:$PATH" LC_ALL=C TZ=UTC
# No default may reach beyond this machine: port 1 on loopback refuses at once.
export AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test-secret \
	AWS_REGION=us-east-1 AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null \
	AWS_ENDPOINT_URL=http://127.0.0.1:1 STORAGE_EMULATOR_HOST=127.0.0.1:1 \
	CONSUL_HTTP_ADDR=127.0.0.1:1 CHECKPOINT_DISABLE=1
# Race reports go to files, because a test may discard stderr and the exit code. Some tests run as another user.
RACES=$SCRATCH/.races
mkdir -m 1777 "$RACES"
export GORACE="log_path='$RACES/report' atexit_sleep_ms=0"

# shellcheck source=tests/lib/fixtures.sh
. "$TESTS/lib/fixtures.sh"

# run COMMAND: records a shell command, its stdout, its stderr (marked "! ") and
# its exit code. The two streams stay in $OUT and $ERR until the next run.
run() {
	local status=0
	(set +e -o pipefail && eval "$1") >"$OUT" 2>"$ERR" </dev/null || status=$?
	{
		printf '$ %s\n' "$1"
		awk 1 "$OUT"
		awk '{ print "! " $0 }' "$ERR"
		printf '[exit %d]\n' "$status"
	} >>"$TRANSCRIPT"
}

# tree DIR: records the type, mode, path and short content of all in DIR.
tree() {
	local path
	printf '$ tree %s\n' "$1"
	(cd "$1" && find . -print0 | sort -z | while IFS= read -r -d '' path; do
		printf '%s %s' "$(stat -c %A "$path")" "$path"
		if [ -L "$path" ]; then
			printf ' -> %s' "$(readlink "$path")"
		elif [ -f "$path" ] && [ -s "$path" ]; then
			printf ': %s' "$(head -c 60 "$path" | head -n 1 | tr -cd '[:print:]')"
		fi
		echo
	done)
} >>"$TRANSCRIPT"

# scrub REGEX REPLACEMENT: replaces one more varying thing in this transcript.
scrub() { printf '%s\t%s\n' "$1" "$2" >>"$CASE/scrub"; }

fail() {
	echo "$*" >&2
	exit 1
}

# skip REASON: ends a test, or in setup the whole script, as skipped.
skip() {
	echo "$*" >"$SCRATCH/skipped"
	exit "$SKIP_STATUS"
}

need() {
	local tool
	for tool; do command -v "$tool" >/dev/null || skip "$tool is not installed"; done
}

need_root() { [ "$(id -u)" = 0 ] || skip "needs root"; }

# wait_for COMMAND: polls a shell command until it succeeds, for up to 60 s.
wait_for() {
	local end=$((SECONDS + 60)) pause=20 # in milliseconds. It grows, or the waiting tests would take all the CPU.
	until (eval "$1") >/dev/null 2>&1; do
		[ "$SECONDS" -lt "$end" ] || fail "timed out waiting for: $1"
		sleep "${pause}e-3"
		pause=$((pause < 200 ? pause * 3 / 2 : 300))
	done
}

# spawn LOG COMMAND...: starts a process, $!, that is stopped when its test (or,
# from setup, its script) ends.
spawn() {
	"${@:2}" >"$1" 2>&1 </dev/null &
	echo $! >>"$CASE/pids"
}

# defer COMMAND: runs a shell command when the test (or, from setup, the script) ends.
defer() { printf '%s\n' "$1" >>"$CASE/deferred"; }

clean_up() {
	local pids
	if [ -s "$1/pids" ]; then
		mapfile -t pids <"$1/pids"
		kill "${pids[@]}"
		for _ in {1..40}; do
			kill -0 "${pids[@]}" || break
			sleep 0.05
		done
		kill -KILL "${pids[@]}"
	fi
	[ ! -s "$1/deferred" ] || tac "$1/deferred" | bash
	rm -f "$1/pids" "$1/deferred"
} >/dev/null 2>&1

# no_races: prints and removes the race reports since the last call, and fails if there were any.
no_races() {
	local reports=("$RACES"/*)
	[ -e "${reports[0]}" ] || return 0
	cat "${reports[@]}"
	rm -f "${reports[@]}"
	return 1
}

finish() {
	local status=$?
	set +e
	clean_up "$CASE"
	clean_up "$SCRATCH"
	if [ "$status" = "$SKIP_STATUS" ]; then
		report_skip "all tests"
		status=$((failed > 0))
	elif [ "$status" != 0 ] && [ "$failed" = 0 ]; then
		failed=1
	fi
	no_races || failed=$((failed + 1)) status=1
	echo "$(basename "$SCRIPT"): $passed passed, $failed failed, $skipped skipped in $SECONDS s"
	if [ -n "${KEEP:-}" ]; then
		echo "kept $SCRATCH"
	else
		chmod -R u+rwx "$SCRATCH" && rm -rf "$SCRATCH"
	fi
	exit "$status"
}

report_skip() {
	echo "*** SKIPPED $1: $(cat "$SCRATCH/skipped") ***"
	if [ "${CI:-}" = true ]; then failed=$((failed + 1)); else skipped=$((skipped + 1)); fi
}

run_test() {
	local name=$1 status golden
	golden=$TESTS/golden/$(basename "$SCRIPT" .sh)/$name.txt
	CASE=$SCRATCH/$name
	export WORK=$CASE/work OUT=$CASE/stdout ERR=$CASE/stderr TRANSCRIPT=$CASE/transcript
	export STRETCHER_STATE_DIR=$WORK/state STRETCHER_CACHE_DIR=$WORK/cache
	mkdir -p "$WORK"
	touch "$TRANSCRIPT" "$CASE/scrub"
	(
		set -eE
		trap 'echo "line $LINENO: $BASH_COMMAND: exit $?" >&2' ERR
		cd "$WORK"
		"test_$name"
	) >"$CASE/log" 2>&1
	status=$?
	clean_up "$CASE"
	no_races >>"$CASE/log" || status=1
	[ "$status" != "$SKIP_STATUS" ] || { report_skip "$name" && return; }

	SCRATCH=$SCRATCH perl "$TESTS/lib/scrub.pl" "$CASE/scrub" <"$TRANSCRIPT" >"$CASE/actual"
	[ -s "$CASE/actual" ] || { echo "the test recorded nothing" >>"$CASE/log" && status=1; }
	if [ "$status" = 0 ] && [ -n "${UPDATE:-}" ]; then
		mkdir -p "$(dirname "$golden")" && cp "$CASE/actual" "$golden"
	fi
	if diff -uNa "$golden" "$CASE/actual" >>"$CASE/log" && [ "$status" = 0 ]; then
		passed=$((passed + 1))
	else
		failed=$((failed + 1))
		echo "FAIL $name"
		sed 's/^/    /' "$CASE/log"
	fi
}

run_tests() {
	local name
	if [[ -n ${LEAN:-} && ${#SELECTED[@]} = 0 ]] && declare -p CORE >/dev/null 2>&1; then
		# shellcheck disable=SC2153 # the script sets it
		SELECTED=("${CORE[@]}")
		[ ${#SELECTED[@]} -gt 0 ] || return 0
	fi
	[ ${#SELECTED[@]} -gt 0 ] || mapfile -t SELECTED < <(sed -n 's/^test_\([a-z0-9_]*\)() .*/\1/p' "$SCRIPT")
	cd "$SCRATCH" || exit
	if declare -F setup >/dev/null; then
		set -e
		setup
		set +e
	fi
	for name in "${SELECTED[@]}"; do run_test "${name#test_}"; done
	[ "$failed" = 0 ]
}

SECONDS=0 passed=0 failed=0 skipped=0 CASE=$SCRATCH
trap finish EXIT
trap 'exit 130' INT TERM
