#!/usr/bin/env bash
# st-pack --diff says what changes against the previous release, without downloading its archive.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/packing.sh
. "$TESTS/lib/packing.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"

CORE=(no_archive_is_requested the_manifest a_base_of_the_first_version)

ship() { pack "$@" && st-push <packed.json >/dev/null 2>&1; }

first_build() { files build same=1 changed.txt=1 db/gone.sql=1 bin/run=1 both=1 'link->same' kind=1 swap/a=1; }

second_build() {
	rm -r build/db build/kind build/swap
	files build changed.txt=2 both=2 new/new.txt=1 'link->both' 'kind->same' swap=1
	chmod 755 build/bin/run build/both && chmod 700 build/bin
	stamp build 2000000000
}

two_releases() {
	first_build
	ship build
	second_build
	run 'pack build --diff && packed .status'
}

test_no_archive_is_requested() {
	mkdir store
	start_http store
	TO=$HTTP_URL
	two_releases
	TO=file://$WORK/staging ship build
	run 'st-pack --from file://$WORK/staging/latest.yml --to $TO --diff 2>&1 >/dev/null | grep files:'
	run 'grep ^GET $HTTP_LOG'
}

test_s3() {
	WEED_MASTER_VOLUME_GROWTH_COPY_1=1 start_s3
	TO=s3://releases/web
	first_build
	ship build
	s3_curl "releases/web/$(packed .archive.checksum).tar.gz" -X DELETE # so it cannot have been read
	second_build
	run 'pack build --diff'
}

test_gs() {
	start_gcs
	TO=gs://releases/web two_releases
}

test_a_first_release_and_no_change() {
	files build a=1 lib/b=2
	run 'ship build --diff'
	run 'pack build --diff'
	run 'pack build --diff --format zstd --log-format json 2>&1 | jq -r .msg'
}

test_owners() {
	files build a=1
	ship build
	run 'pack build --diff --owner 1000:1000'
}

test_names_stay_text() {
	files build a=1 $'old\n- forged=1'
	ship build
	rm build/old*
	files build $'\e[2Jnew\xff=1' 'é "quoted"=1'
	run 'pack build --diff'
}

test_the_manifest() {
	files build a=1
	cat >deploy.yml <<-'YAML'
		dest: /srv/web
		excludes: [log/]
		env: {TOKEN: old-secret, SAME: 1}
		commands:
		  pre: [stop, 'notify {{ must_env "KEY" }}']
		  post: [a, b]
	YAML
	ship build --label commit=abc
	cat >deploy.yml <<-'YAML'
		# Comments and layout are no changes.
		app: web
		dest: "/srv/www"
		excludes:
		  - log/
		env: {TOKEN: new-secret, SAME: 1}
		commands:
		  pre:
		    - stop
		    - {run: bin/migrate, once: true}
		    - notify {{ must_env "OTHER_KEY" }}
		  post: [b, a]
	YAML
	KEY=secret OTHER_KEY=secret run 'ship build --diff --label commit=def'
	printf '%s\n' '{{ if env "BIG" "" }}' '  failure:' '    - page' '{{ end }}' >>deploy.yml
	run 'pack build --diff --label commit=def'
}

test_a_base_of_the_first_version() {
	cp "$TESTS"/samples/frozen/packed-v1.tar.gz{,.index} .
	manifest packed-v1.tar.gz >old.yml
	mkdir build && tar xf packed-v1.tar.gz -C build && rm packed-v1.tar.gz
	files build VERSION=2 new/a=1
	run 'pack build --diff --base file://$WORK/old.yml'
}

test_a_base_without_an_index() {
	files build a=1 gone.sql=1
	stamp build 1000000000
	TO=file://$WORK/staging ship build
	ship build
	rm store/*.index build/gone.sql
	stamp build 1000000000 # or the last release would depend on the second in which rm ran
	run 'pack build --diff # it reads the archive for its mtimes, with or without --diff'
	run 'st-pack --from file://$WORK/staging/latest.yml --to file://$WORK/store --diff >/dev/null'
	rm store/*.tar.gz
	run 'pack build --diff'
}

run_tests
