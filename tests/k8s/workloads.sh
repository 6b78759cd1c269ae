# shellcheck shell=bash
# Staging workloads, following the advice, and asking the API server what came of it.

namespace() {
	NS=$1
	untainted
	kubectl create namespace "$NS"
	defer "kubectl -n $NS delete deployments,statefulsets --all"
}

# deployment NAME REPLICAS LABELS SPEC: LABELS and SPEC are jq expressions. A
# preference settles the scheduler's ties, so that each run ends alike.
# With KIND=statefulset, these functions work on a StatefulSet.
deployment() {
	jq -n --arg name "$1" --argjson replicas "$2" --arg kind "${KIND:-}" '
		"topology.kubernetes.io/zone" as $key |
		def spread(l): {topologySpreadConstraints: [{maxSkew: 1, topologyKey: $key, whenUnsatisfiable: "DoNotSchedule", labelSelector: {matchLabels: l}}]};
		def hashed: .topologySpreadConstraints[0].matchLabelKeys = ["pod-template-hash"];
		def apart(l): {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
			[{topologyKey: "kubernetes.io/hostname", labelSelector: {matchLabels: l}}]}}};
		def cpu(n): {containers: [{name: "app", image: "example.invalid/app", resources: {requests: {cpu: n}}}]};
		def pin(z): {nodeSelector: {($key): z}};
		def prefer(z): {affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution:
			[{weight: 100, preference: {matchExpressions: [{key: $key, operator: "In", values: [z]}]}}]}}};
		('"$3"') as $labels | {apiVersion: "apps/v1", kind: (if $kind == "" then "Deployment" else "StatefulSet" end), metadata: {name: $name}, spec: {
			replicas: $replicas, selector: {matchLabels: $labels}, template: {metadata: {labels: $labels},
			spec: ({terminationGracePeriodSeconds: 0, containers: [{name: "app", image: "example.invalid/app"}]} + ('"$4"'))}}}' |
		kubectl -n "$NS" create -f -
	settle "$1"
}

dump() { kubectl get nodes,deployments,replicasets,statefulsets,pods -A -o "${1:-json}"; }

audit() {
	dump "$@" | st-spread -n "$NS" --strict --json --plan |
		jq -c '[.workload, [.findings[] | .severity + " " + .kind], [.plan[]?.action]]'
}

# layout NAME: a Deployment's pods on each node, fewest first, without st-spread.
layout() {
	kubectl -n "$NS" get pods -o json | jq -c --arg name "$1" '[.items[] | select(.metadata.name | test("^\($name)-([^-]+-)?[^-]+$")).spec.nodeName] as $on |
		[("a1", "b1", "c1") as $node | $on | map(select(. == $node)) | length] | sort'
}

# fix NAME: runs the command that st-spread prints.
fix() {
	{ dump | st-spread -n "$NS" 2>/dev/null || true; } | sed -n "s|^  fix: \(.* ${KIND:-deployment}/$1 .*\)|\1|p" | sh -e
	settle "$1"
}

roll() { kubectl -n "$NS" set env "deployment/$1" "RELEASE=$2" >/dev/null && settle "$1"; }

scale() { kubectl -n "$NS" scale "${KIND:-deployment}/$1" --replicas "$2"; }

# follow ACTION: runs the commands of the plan's steps of one kind, while pods start.
follow() {
	{ dump | st-spread -n "$NS" --plan --json 2>/dev/null || true; } |
		jq -r --arg action "$1" '.plan[]? | select(.action == $action).commands[]' >steps
	[ -s steps ] || fail "the plan has no step $1"
	timeout 60 sh -e steps &
	wait_for "start_pods; ! kill -0 $!"
	wait $!
}

withheld() { dump | st-spread -n "$NS" 2>/dev/null | grep -E '^  (no fix now|fix):'; }

# constraint NAME OPERATION: changes a Deployment's constraint by a JSON patch, in which @ is the constraint's path.
constraint() {
	kubectl -n "$NS" patch "deployment/$1" --type json -p "[${2/@//spec/template/spec/topologySpreadConstraints/0}]"
}

# add_hash NAME: the usual fix for cross-revision.
add_hash() { constraint "$1" '{"op": "add", "path": "@/matchLabelKeys", "value": ["pod-template-hash"]}'; }

# stalled: waits until a pod is unschedulable and nothing has moved for 3 s, and prints the scheduler's reasons.
stalled() {
	local now before='' since=$SECONDS end=$((SECONDS + 60))
	until [ $((SECONDS - since)) -gt 3 ] && grep -q Unschedulable <<<"$before"; do
		[ "$SECONDS" -lt "$end" ] || fail "no pod stays Pending"
		start_pods >/dev/null 2>&1
		now=$(kubectl -n "$NS" get pods -o json | jq -c '.items[] | [.metadata.name, .spec.nodeName, (.status.conditions[]? | .reason, .message)]')
		[ "$now" = "$before" ] || before=$now since=$SECONDS
		sleep 0.3
	done
	echo "stalled: $(grep -oE 'topology spread|anti-affinity|Insufficient cpu' <<<"$before" | sort -u | paste -sd,)"
}

# crowd PREFIX: the most pods with this prefix on any one node.
crowd() {
	kubectl -n "$NS" get pods -o json |
		jq --arg prefix "$1" '[.items[] | select(.metadata.name | startswith($prefix))] | group_by(.spec.nodeName) | map(length) | max'
}

delete_on() { kubectl -n "$NS" delete pods --field-selector "spec.nodeName=$1"; }

untainted() { wait_for 'kubectl get nodes -o json | jq -e "all(.items[]; .spec.taints == null)"'; }

# taint NODE KEY and extra_node NAME ZONE last until the test ends.
taint() {
	kubectl taint node "$1" "$2:NoSchedule"
	defer "kubectl taint node $1 $2-"
}

extra_node() {
	add_node "$1" "$2"
	defer "kubectl delete node $1"
	untainted
}

# ready NODE STATUS
ready() { kubectl patch node "$1" --subresource status -p '{"status": {"conditions": [{"type": "Ready", "status": "'"$2"'"}]}}'; }
