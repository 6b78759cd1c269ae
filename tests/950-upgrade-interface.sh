#!/usr/bin/env bash
# What release 1.0.0 offered still works: flags, variables, manifest keys, fields, metrics, exit codes and Go names.
# Each list comes from the source of 1.0.0, and its binaries give the expected values.
# shellcheck disable=SC2329 # both and run call the functions inside the tests
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/upgrade.sh
. "$TESTS/lib/upgrade.sh"
# shellcheck source=tests/lib/clusters.sh
. "$TESTS/lib/clusters.sh"

setup() { need_old_release; }

# in_module DIR COMMAND...: runs a command in that source tree, with the Makefile's Go flags.
in_module() { (cd "$1" && CGO_ENABLED=0 GOFLAGS="$(go env GOFLAGS) -trimpath -buildvcs=false" "${@:2}"); }

# both FUNCTION: runs it with each release, in the same empty directory, and keeps its stdout in old.out and new.out.
both() {
	local age
	for age in old new; do
		rm -rf dest state cache
		"$age" "$1" >"$age.out"
	done
}

test_exported_go_names() {
	local module
	need apidiff
	module=$(in_module "$ROOT" go list -m)
	in_module "$OLD/src" apidiff -m -w "$WORK/old.api" "$module"
	in_module "$ROOT" apidiff -m -w "$WORK/new.api" "$module"
	run 'apidiff -m old.api new.api 2>/dev/null | grep -o "lib/watch: added" # so it has read both'
	run 'apidiff -m -incompatible old.api new.api 2>/dev/null'
}

test_flags_and_variables_set_the_same_options() {
	local program=$TESTS/upgrade/options/main.go
	in_module "$OLD/src" go build -o "$WORK/old-options" "$program"
	in_module "$ROOT" go build -o "$WORK/new-options" "$program"
	./old-options list >trials
	./old-options <trials >old.out
	./new-options <trials >new.out
	run 'jq -sc "map(select(.Flag != \"\")) | {trials: length, flags: unique_by(.Command, .Flag) | length,
		names: unique_by(.Flag) | length, variables: map(.Variable | select(. != \"\")) | unique | length}" trials'
	# Every trial must work in 1.0.0, and give other options than the defaults, which come first.
	run 'jq -sc "group_by(.Command)[] | .[0].Options as \$defaults |
		.[1:][] | select(.Exit != 0 or .Options == \$defaults)" old.out'
	# Connections is now 0 by default, which stands for 6, or for more with the ranges of a packed archive.
	run 'kept <(jq -c "del(.Options.Connections | select(. == 6))" old.out) new.out'
}

test_help_version_and_wrong_usage() {
	exit_codes() {
		local command flag status
		for command in $(basename -a "$OLD"/bin/*); do
			for flag in -h -help --help -v -version --version --generate={man,bash,zsh} \
				--unknown --log-format{,=xml}; do
				status=0
				"$command" "$flag" >printed 2>/dev/null || status=$?
				echo "$command $flag exits $status and prints $(grep -om 1 -- "$command" printed | head -n 1)"
			done
		done
	}
	both exit_codes
	run 'cut -d" " -f3,4 old.out | sort | uniq -c; diff old.out new.out'
}

test_manifest_keys() {
	local strategy
	for strategy in rsync symlink mv; do
		sed "s/STRATEGY/$strategy/" "$TESTS/samples/upgrade/every-key.yml" >"$strategy.yml"
	done
	sed -i '/^  command:/d' symlink.yml # a health check has either a URL or a command
	sed -i '/^keep:\|^shared:\|^  url:/d' rsync.yml mv.yml
	sed -i '/^rollback:/d' mv.yml
	loaded() { for strategy in rsync symlink mv; do echo "file://$WORK/$strategy.yml" | st-fetch; done; }
	both loaded
	sed -n '/^func (d \*document) decode/,/^}/p' "$OLD/src/lib/internal/manifest/keys.go" | grep -oP '^\s+"\K\w+' >keys
	run 'wc -l <keys; all_seen names keys <(grep -oP "^ *\K\w+(?=:)" -h ./*.yml)'
	run 'fields_seen old.out lib/job/{manifest,rollout}.go && kept old.out new.out'
}

# make_releases: writes good.yml, and sick.yml, which is rolled back. Hooks list their variables in a file.
make_releases() {
	local hook="['env | grep ^STRETCHER_ | sed \"s/^/LIST /\" >>$WORK/variables']" list hooks=()
	for list in pre post success failure rollback; do hooks+=("  $list: ${hook/LIST/$list}"); done
	files good version=1 same=1 gone=1
	files sick version=2 same=1 sick=1
	release good "sync_strategy: $1" commands: "${hooks[@]}"
	release sick "sync_strategy: $1" commands: "${hooks[@]}" 'rollback: auto' \
		'health: {command: "test ! -e ${STRETCHER_RELEASE_DIR:-$STRETCHER_DEST}/sick", timeout: 200ms}'
}

# deploys: prints the record and the exit code of a success, a replayed event, a rollback, a dry run and a failure.
deploys() {
	local step
	: >variables
	for step in 'e1 1 good' 'e1 1 good' 'e2 2 sick' 'e3 3 sick --dry-run --exit-code' 'e4 4 absent'; do
		# shellcheck disable=SC2086 # each step is a list of words
		set -- $step
		consul_event "$1" "$2" "file://$WORK/$3.yml" |
			stretcher --json --metrics-file metrics.prom "${@:4}" || echo "$?"
	done
}

# undated: hides the times in its input, also those in the names of release directories.
undated() { sed -E 's/[0-9]{4}-?[0-9]{2}-?[0-9]{2}T[0-9:.]+Z/TIME/g'; }

test_records_and_history() {
	records() {
		deploys
		st-history dest --json | undated
		st-history dest --id "$(st-fetch <<<"file://$WORK/good.yml" | jq -r .release)"
	}
	make_releases rsync
	both records
	run 'jq -r ".status? // ." old.out | xargs; kept old.out new.out'
	make_releases symlink
	both records
	# One change is meant: 1.0.0 counted every path of a symlink deploy as added, not only the new ones.
	run 'fields_seen old.out lib/history/list.go; kept old.out new.out'
}

test_variables_of_hooks_and_metrics() {
	local strategy
	observed() {
		deploys >/dev/null
		undated <variables
		sed -E 's/((seconds|bytes)\{.*) [0-9.e+]+$/\1/; /^# HELP/d' metrics.prom
	}
	grep -ohP 'STRETCHER_\w+(?==)' "$OLD/src/lib/apply/hooks.go" >wanted
	for strategy in rsync symlink; do
		make_releases "$strategy"
		both observed
		run 'all_seen variables wanted <(grep -oP "STRETCHER_\w+" old.out); grep -c "^# TYPE" old.out'
		run 'diff old.out new.out | grep "^<"'
	done
}

test_fields_of_st_spread() {
	audits() {
		local dump
		for dump in "$OLD"/src/tests/samples/k8s/*.json in; do
			[[ $dump == *.truth.json ]] || st-spread --json --plan <"$dump" || true
		done
	}
	# An Argo Rollout has no template to patch, so its fix is a list of constraints.
	cluster 'abc, ({kind: "ReplicaSet", metadata: {name: "web-1"}} | of("Rollout"; "web")),
		(range(3) as $i | pod("web-\($i)"; {app: "web", "rollouts-pod-template-hash": "1"}; "a1") |
		of("ReplicaSet"; "web-1") | .spec.topologySpreadConstraints = [zonal])'
	both audits
	run 'fields_seen old.out lib/spread/json.go lib/internal/audit/{audit,plan}.go'
	run 'fields_seen new.out lib/spread/json.go lib/internal/audit/{audit,plan}.go'
	# The advice has changed, so the plan and the fixes are left out. The counts and the faults have not.
	facts() { jq -c 'del(.plan) | .findings |= ([.[]? | select(.severity == "fault").kind] | any)' "$1"; }
	run 'kept <(facts old.out) <(facts new.out)'
}

test_stages_of_both_releases_share_a_pipeline() {
	local ages
	make_releases rsync
	for ages in {old,new}' '{old,new}' '{old,new}; do
		rm -rf dest state cache
		# shellcheck disable=SC2086 # three words
		set -- $ages
		run "for name in good sick absent; do
	echo file://\$WORK/\$name.yml | $1 st-fetch | $2 st-verify | $3 st-apply | jq -r .status
done 2>/dev/null | xargs; cat dest/version"
	done
}

# make test-upgrade runs all of them.
test_some_tests_of_the_old_release() {
	run 'BIN=$BIN "$TESTS/upgrade/replay" 120-fetch-input 410-records 500-stretcher-flags'
}

run_tests
