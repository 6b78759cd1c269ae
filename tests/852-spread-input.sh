#!/usr/bin/env bash
# st-spread on dumps as people save them: with whatever else the terminal showed.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"

setup() { need jq; }

# as_yaml: a list in kubectl's layout, where the kind follows the items.
as_yaml() { jq -r '"apiVersion: v1", "items:", (.items[] | "- " + ([to_entries[] | "\(.key): \(.value | tojson)"] | join("\n  "))), "kind: \(.kind)"'; }

dumps() {
	cp "$TESTS/samples/k8s/pooled.json" in.json
	jq '.items |= map(select(.kind == "Node"))' in.json >nodes.json
	jq '.items |= map(select(.kind != "Node"))' in.json >rest.json
	local name
	for name in in nodes rest; do as_yaml <$name.json >$name.yaml; done
	st-spread --json <in.json >expected 2>verdict || [ -s expected ]
}

# same: compares the report with the clean dump's, and shows what stderr has besides.
same() {
	st-spread --json >report 2>messages
	grep -vxFf verdict messages >&2
	cmp -s report expected && echo same
}

typed() { jq --arg kind "$1" '{kind: ($kind + "List"), items: [.items[] | select(.kind == $kind) | del(.kind, .apiVersion)]}' in.json; }
bom() { printf '\357\273\277' && cat "$@"; }
warning() { echo 'Warning: v1 Endpoints is deprecated in v1.33+'; }
klog() { echo "${1}0327 17:43:47.602454    1815 memcache.go:255] $2"; }
forbidden() { echo 'Error from server (Forbidden): statefulsets.apps is forbidden: User "dev" cannot list resource "statefulsets"'; }

# cluster_info FILTER: the log holds an object and an error, and lacks its last newline.
cluster_info() {
	local kind
	for kind in Node Event Deployment ReplicaSet Pod; do typed $kind | "$1"; done
	echo '==== START logs for container app of pod obs/a ===='
	forbidden
	printf '{"kind": "Node", "metadata": {"name": 1}}\n{"cut'
	echo '==== END logs for container app of pod obs/a ===='
	typed Service | "$1"
}

test_other_output_is_skipped() {
	dumps
	run '{ warning; klog I "Waited for 1s"; cat in.json; warning; } | same'
	run '{ warning; cat in.yaml; } | same'
	run '{ head -n 20 in.json; warning; tail -n +21 in.json; } | same'
	run '{ head -n 4 in.yaml; warning; tail -n +5 in.yaml; } | same'
	run '{ klog E "could not get resource list for metrics.k8s.io/v1beta1: down"; cat in.json; } | same'
	run '{ echo "Script started on 2025-01-01"; echo "[me@box ~]$ kubectl get -o json"; jq -C . in.json; echo "me@box:~$ exit"; } | sed "s/$/\r/" | same'
	run '{ seq -f "Welcome %g" 7; cat in.yaml; } | same'
	run '{ echo "nohup: ignoring input"; cat in.json; } | same'
}

test_joined_files() {
	need iconv
	dumps
	run '{ bom nodes.json; bom rest.json; } | same'
	run '{ jq -jc . nodes.json | bom; jq -jc . rest.json | bom; } | same'
	run '{ bom nodes.yaml; bom rest.yaml; } | same'
	run 'cat nodes.yaml rest.json | same'
	run 'cat nodes.json rest.yaml | same'
	run 'jq -r ".items[] | to_entries[] | \"\(.key): \(.value | tojson)\"" in.json | same'
	run '{ iconv -t UTF-16 nodes.json; iconv -t UTF-16 rest.json; } | same'
	run '{ cat nodes.json; iconv -t UTF-16 rest.json; } | same'
}

test_cluster_info_dump() {
	dumps
	run 'cluster_info cat | same'
	run 'cluster_info as_yaml | same'
	run 'for kind in Node Deployment Pod; do typed $kind; done | jq -S . | same'
	cluster_info cat | sed '/END logs/,$d' >short
	run 'st-spread <short 2>&1 | sed -n "1s/[0-9]*$/N/p"'
}

test_a_failed_listing_gives_no_verdict() {
	dumps
	run '{ jq -c . in.json; forbidden; } | st-spread'
	run '{ head -n 4 in.yaml; echo "error: unexpected EOF"; } >in; st-spread <in'
	run '{ head -n 4 in.json; echo "Unable to connect to the server: EOF"; } >in; st-spread <in'
	run '{ printf "kubectl : "; forbidden; cat in.json; } >in; st-spread <in'
	run '{ jq -c . in.json; jq -nc "{kind: \"Status\", status: \"Failure\", message: \"pods is forbidden\"}"; } | st-spread'
}

test_what_is_no_dump_is_named() {
	dumps
	gzip -n <in.json >in.gz
	run 'st-spread <in.gz'
	run 'printf "NAME   STATUS   ROLES\na1     Ready    <none>\n" | st-spread'
	run 'printf "Name:         a1\nRoles:        <none>\n" | st-spread'
	run 'printf "{\n  \"kind\": \"Li\nst\"}" | st-spread'
	run 'st-spread --plan in.json'
	run 'st-spread nodes.json rest.json'
}

test_limits() {
	dd if=/dev/null of=large bs=1048576 seek=4097 2>/dev/null
	run 'st-spread <large'
	run 'st-spread </dev/zero'
	run 'st-spread < <(yes 2>/dev/null)'
	run 'st-spread < <(printf "{\"a\": \""; tr "\0" x </dev/zero 2>/dev/null)'
	jq -nr '"k0: &k0 [x]", (range(12) | "k\(. + 1): &k\(. + 1) [\([range(9) as $_ | "*k\(.)"] | join(","))]")' >aliases
	run 'st-spread <aliases'
	jq -nr '"a: &a \("x" * 100000)", "b: [\("*a," * 1000)]"' >aliases
	run 'st-spread <aliases'
}

run_tests
