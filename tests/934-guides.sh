#!/usr/bin/env bash
# The guides, as they are written, on real Consul and S3. Each test then looks at what its guide has promised.
# shellcheck disable=SC2329 # follow calls each test's before_block
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/lib/guide.sh
. "$TESTS/lib/guide.sh"
# shellcheck source=tests/lib/guide-hosts.sh
. "$TESTS/lib/guide-hosts.sh"

GUIDES=$ROOT/docs/guides

setup() {
	need jq minisign git
	need_hosts
	# A new master takes 15 s to make its usual seven volumes, and holds up uploads meanwhile.
	WEED_MASTER_VOLUME_GROWTH_COPY_1=1 start_s3
}

# stored PREFIX: prints the names of those objects in the bucket.
stored() { s3_curl releases | tr '<' '\n' | sed -n "s|^Key>$1|$1|p"; }

# begin HOST...: empties the bucket, and makes these hosts, build/ and the README's deploy.yml.
begin() {
	local name
	for name in $(stored ''); do s3_curl "releases/$name" -X DELETE; done
	for name; do add_host "$name"; done
	files build version=1
	perl "$TESTS/lib/docs.pl" manifests "$ROOT/README.md" | head -zn 1 | tr -d '\0' >deploy.yml
}

# web_fleet [HOST...]: begins with Consul. Besides these hosts, web1 and web2 watch deploy/web.
web_fleet() {
	local name
	# shellcheck disable=SC2119 # no further agent arguments
	start_consul
	begin web1 web2 "$@"
	for name in web1 web2; do on $name 'consul services register -name web; systemctl enable --now stretcher@web'; done
	registered web 2
}

# registered SERVICE COUNT: a node's zone reaches the catalog after its services, so this waits for both.
registered() { wait_for "curl -fs $CONSUL_HTTP_ADDR/v1/health/service/$1?passing | jq -e 'map(.Node.Meta.zone // empty) | length == $2'"; }

next_build() { echo $(($(cat build/version) + 1)) >build/version; }

# ship [FLAG...]: ships build/ with st-push's flags, by default to deploy/web, and then makes the next build.
ship() {
	[ $# -gt 0 ] || set -- --key deploy/web
	st-pack build --manifest "${MANIFEST:-deploy.yml}" --to "s3://releases/${APP:-web}/" | st-push "$@" | st-status --wait
	next_build
}

# live: prints each host's builds.
live() { (cd hosts && grep -s . ./*/srv/*/version ./*/srv/*/current/version || true); }

restarts() { (cd hosts && grep -c . ./*/restarts); }

on_channel() { wait_for "st-status --channel s3://releases/channels/web --json | jq -e '.hosts | length == $1'"; }

test_every_guide_has_a_test() {
	run 'for page in "$GUIDES"/*; do grep -q "follow \"\$GUIDES/${page##*/}\"" "$SCRIPT" || echo "$page"; done'
}

test_staging() {
	web_fleet staging1
	ship
	before_block() {
		case $1 in
		*\>staged.json*) registered web-staging 1 ;;
		*--from*) run live; next_build; MANIFEST=staging.yml APP=web-staging ship --key deploy/web-staging ;;
		esac
	}
	follow "$GUIDES/staging.md"
	run 'live # production has the tested build, though staging has moved on'
	consul kv put deploy/web s3://releases/web-staging/latest.yml
	wait_for 'grep -l "under no prefix" hosts/web?/units/*.log | grep -c . | grep -x 2'
	run 'live # production has refused the release of staging'
}

test_roles() {
	web_fleet worker1
	before_block() {
		case $1 in
		*\>web.json*) registered worker 1 ;;
		*rollback*)
			run 'live; grep . hosts/*/restarts'
			next_build
			MANIFEST=web.yml ship
			MANIFEST=worker.yml APP=worker ship --key deploy/worker
			run live
			;;
		esac
	}
	follow "$GUIDES/roles.md"
	run live
}

test_migrations() {
	web_fleet
	ship
	files build 'bin/migrate=#!/bin/sh'
	echo '[ ! -e "$WORK/locked" ] || { echo the table is locked; exit 1; }; cat version >>"$WORK/migrated"' >>build/bin/migrate
	chmod +x build/bin/migrate
	before_block() {
		case $1 in
		*attempt=2*) run live ;;
		st-pack*) next_build ;;
		*--force*) run 'grep -o "is irreversible" "$CASE/printed" | uniq' ;;
		st-status*)
			touch locked && next_build
			run 'st-pack build --manifest deploy.yml --to s3://releases/web/ 2>/dev/null | st-push --key deploy/web 2>/dev/null |
st-status --wait 2>/dev/null | grep -F " | "; live'
			rm locked
			;;
		esac
	}
	follow "$GUIDES/migrations.md"
	run 'cat migrated; live'
}

test_new_host() {
	web_fleet web3
	ship
	before_block() {
		case $1 in
		st-status*) registered web 3 && wait_for 'grep -E "^st-apply: .*(skipp|deployed)" hosts/web3/units/*.log' ;;
		*leave*) run 'live; restarts' ;;
		*forget*) registered web 2 ;;
		esac
	}
	follow "$GUIDES/new-host.md"
	run 'st-status web --wait --json 2>/dev/null | jq -c "[.hosts[].host]"; consul kv get -keys stretcher/v1/web/hosts/'
}

test_secrets() {
	web_fleet
	files build .env=API_KEY=developer 'bin/notify=#!/bin/sh'
	echo 'echo "$1 $(cat .env)" >>"$WORK/notified"' >>build/bin/notify
	chmod +x build/bin/notify
	follow "$GUIDES/secrets.md"
	run 'cat notified; stat -c "%a %n" hosts/web1/srv/web/shared/.env hosts/web1/etc/stretcher/web.env'
	run 's3_curl "releases/$(stored web/ | grep "gz$")" | tar tz'
	run '{ consul kv get -recurse; cat hosts/*/units/*.log; find hosts/*/state -type f -exec cat {} +; } | grep -ac hunter2'
}

test_going_back() {
	web_fleet
	for _ in 1 2 3; do ship; done
	before_block() {
		case $1 in
		*thaw*) run 'live; echo s3://releases/web/latest.yml | st-push --key deploy/web 2>&1 >/dev/null | head -n 1' ;;
		*freeze*) run live ;;
		esac
	}
	follow "$GUIDES/going-back.md"
	run live
}

# The guide's table, under a rollout: the archive has left the store, and web3 has never run it.
test_going_back_without_the_archive() {
	local archive
	web_fleet web3
	echo 'rollout: {max_unavailable: 1}' >>deploy.yml
	ship
	archive=$(stored web/ | grep 'gz$')
	ship
	on web3 'consul services register -name web' 'systemctl enable --now stretcher@web'
	registered web 3
	st-status web --wait
	s3_curl "releases/$archive" -X DELETE
	run 'st-fleet rollback web >/dev/null 2>&1'
	st-fleet hold web web3 --reason 'lacks the archive'
	run 'st-fleet rollback web --allow-missing 2>/dev/null | st-status --wait >/dev/null 2>&1 && live'
}

# All that a test can store is younger than the guide's 30 days, so a last run goes without its limits.
test_cleaning() {
	web_fleet
	st-pack build --label announced=never --manifest deploy.yml --to s3://releases/web/ | st-push
	for _ in 1 2; do ship; done
	echo s3://releases/web/latest.yml | st-push --channel s3://releases/channels/web
	stored web/ >before
	follow "$GUIDES/cleaning.md"
	run 'stored web/ | diff before -; tail -n 1 "$CASE/printed"'
	run 'st-prune s3://releases/web/ --keep 0 --min-age 0 --delete --json 2>/dev/null | jq -c "[.removed[].kind]"'
}

test_ci() {
	web_fleet
	git init -q build && git -C build -c user.name=ci -c user.email=ci@example.com commit -q --allow-empty -m one
	export GITHUB_ACTOR=ana
	before_block() {
		case $1 in
		st-pack*) next_build ;;
		*approve*) run live ;;
		\#\ on*) cp deploy.pub hosts/web1/etc/stretcher && cp deploy.pub hosts/web2/etc/stretcher ;;
		esac
	}
	follow "$GUIDES/ci.md"
	run 'live; st-fleet log web --json | jq -c "[.by, .action, .labels.commit]"'
	next_build
	run 'st-pack build --manifest deploy.yml --to s3://releases/web/ 2>/dev/null | st-push --key deploy/web 2>/dev/null |
st-status --wait --json 2>/dev/null | jq -r "first(.hosts[] | select(.state == \"failed\")).detail"; live'
}

test_without_consul() {
	begin web1 web2
	before_block() {
		case $1 in
		st-status*) on_channel 2 ;;
		*rollback*) next_build; ship --channel s3://releases/channels/web; run live ;;
		*forget*) run live ;;
		esac
	}
	follow "$GUIDES/without-consul.md"
	run 'live; st-status --channel s3://releases/channels/web --wait --json 2>/dev/null | jq -c "[.hosts[].host]"'
}

run_tests
