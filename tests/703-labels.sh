#!/usr/bin/env bash
# Labels: from st-pack to the hooks, st-history, st-status and the log.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/packing.sh
. "$TESTS/lib/packing.sh"

labels() { packed .manifest_url | st-fetch 2>/dev/null | jq -c .manifest.labels; }

# commit DIR: makes DIR a checkout with one commit, whose id is always the same.
commit() {
	need git
	export GIT_CONFIG_GLOBAL=/dev/null GIT_AUTHOR_DATE='@0 +0000' GIT_COMMITTER_DATE='@0 +0000'
	git init -q "$1"
	git -C "$1" -c user.name=ci -c user.email=ci@example.com commit -q --allow-empty -m "$1"
}

test_a_label_reaches_the_hooks_as_text() {
	files build a=1
	printf '%s\n' 'dest: {{ must_env "WORK" }}/dest' 'rollback: auto' \
		"commands: {post: ['printenv STRETCHER_LABEL_NOTE STRETCHER_LABEL_BUILD_NO STRETCHER_LABEL_OLD; test -e dest/a']}" >deploy.yml
	publish build --label $'note={{ must_env "HOME" }} \'$(id)\' # \\\nsrc: é' --label build.no=007
	packed .manifest_url >first
	scrub ' \d+\.\ds ' ' <time> '
	run 'STRETCHER_LABEL_OLD=inherited stretcher <first 2>&1 | grep -v ^st-'
	mv build/a build/b
	publish build --label note=broken
	run 'packed .manifest_url | stretcher 2>&1 | grep -v "^st-\|^[-+] "'
	run 'st-history dest | cut -c 22- | tr -s " "; st-history dest --json | jq -c .labels'
}

test_the_commit_is_a_label_by_default() {
	commit project
	commit other
	files project/build a=1
	files loose a=1
	run 'publish project/build; labels; git -C project rev-parse HEAD | diff - <(labels | jq -r .commit)'
	run 'publish project/build --label COMMIT=abc --label x=1 --label x=2; labels'
	run 'publish project/build --label commit=; labels'
	run 'publish loose; labels'
	run 'cd other; publish ../loose; git rev-parse HEAD | diff - <(labels | jq -r .commit)'
	run 'git init -q new; cp -r loose new/; publish new/loose; labels'
}

test_the_signature_covers_the_labels() {
	need minisign
	minisign -GW -p key.pub -s key >/dev/null
	files build a=1
	publish build --label approved=no --secret-key key
	sed -i 's/"no"/"yes"/' store/latest.yml
	run 'echo "file://$WORK/store/latest.yml" | st-fetch --public-key key.pub >/dev/null'
}

test_bad_labels_are_refused_before_anything_is_written() {
	files build a=1
	run 'pack build --label note'
	run 'pack build --label "two words=1"'
	run 'pack build --label a-b=1 --label a.b=2'
	run 'pack build --label "a=$(printf "\xff")"'
	run 'pack build --label "a=$(printf %9000s)"'
	printf '%s\n' 'dest: /srv/web' 'x-stretcher-labels:' '  a: {{ env "A" }}' >deploy.yml
	run 'pack build --label c=d; ls'
	printf '%s\n' 'app: web' '{{ if env "A" }}' 'commands:' '{{ end }}' '  post: [a]' >>deploy.yml
	run 'pack build'
}

test_labels_that_are_written_in_the_manifest() {
	local more
	files build a=1
	# With the last, only a host can read the whole manifest.
	for more in '' $'{{ if env "A" "" }}\napp: web\n{{ end }}' $'{{ if env "HOME" }}\ncommands:\n{{ end }}\n  post: [a]'; do
		printf '%s\n' 'x-stretcher-labels:' '  kept: 1.10' '' '  gone: b' 'dest: /srv/web' "$more" >deploy.yml
		run 'publish build --label new=c --label gone= 2>/dev/null; labels'
	done
}

test_the_fleet_shows_them() {
	local version
	# shellcheck disable=SC2119 # no further agent arguments
	start_consul
	consul services register -name web >/dev/null
	printf '%s\n' 'app: web' "dest: $WORK/dest" >deploy.yml
	for version in 1 2; do
		files build "version=$version"
		pack build --label "version=$version" --label $'note=two\nlines'
		st-push --key deploy/web --by ci <packed.json
		[ $version = 2 ] || consul watch -type key -key deploy/web | stretcher
	done
	run 'st-status web | grep ^labels; st-status web --json | jq -c ".labels, .hosts[].labels"'
	run 'st-fleet log web | grep labels; st-fleet log web --json | jq -c .labels'
	publish build --label version=3
	packed .manifest_url | consul kv put deploy/web -
	consul watch -type key -key deploy/web | stretcher
	consul kv get stretcher/v1/web/control/announcement | jq 'del(.labels)' | consul kv put stretcher/v1/web/control/announcement -
	run 'st-status web | grep ^labels; st-fleet log web --json | jq -r .labels.version'
}

CORE=(labels_that_are_written_in_the_manifest a_label_reaches_the_hooks_as_text
	the_commit_is_a_label_by_default the_fleet_shows_them)
run_tests
