#!/usr/bin/env bash
# st-spread against the real scheduler: each fault is brought about, st-spread's
# own advice is followed, and the API server says where the pods then are.
# Where st-spread withholds advice, the test tries it all the same, and sees it stall.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=tests/lib/servers.sh
. "$TESTS/lib/servers.sh"
# shellcheck source=tests/k8s/control-plane.sh
. "$TESTS/k8s/control-plane.sh"
# shellcheck source=tests/k8s/workloads.sh
. "$TESTS/k8s/workloads.sh"

setup() {
	need etcd kube-apiserver kubectl jq openssl curl
	start_control_plane
	for zone in a b c; do add_node "${zone}1" "zone-$zone"; done
	untainted
}

test_pooled() {
	namespace pooled
	deployment logs 2 '{component: "collector", instance: "logs"}' 'spread({component: "collector"}) + pin("zone-b")'
	deployment gateway 3 '{component: "collector", instance: "gateway"}' 'spread({component: "collector"}) + prefer("zone-a")'
	run 'layout gateway; audit'
	run 'fix gateway; fix logs; layout gateway; audit'
}

test_foreign_pod() {
	namespace foreign
	deployment metrics 1 '{name: "cache", component: "metrics"}' 'pin("zone-c")'
	deployment cache 3 '{name: "cache"}' 'spread({name: "cache"}) + prefer("zone-b")'
	run 'layout cache; audit'
	run 'fix cache; layout cache; audit yaml'
}

test_cross_revision() {
	namespace revisions
	deployment web 3 '{app: "web"}' 'spread({app: "web"}) + prefer("zone-c")'
	run 'layout web; audit'
	run 'roll web 2; layout web; audit'
	run 'fix web; layout web; audit'
	run 'roll web 3; layout web; audit'
}

test_planned_deletion() {
	namespace deletion
	deployment web 3 '{app: "web"}' 'spread({app: "web"}) + prefer("zone-c")'
	run 'roll web 2; layout web'
	follow delete >/dev/null
	settle web
	run 'layout web; audit'
}

test_dead_selector() {
	namespace dead
	deployment web 3 '{app: "web"}' 'spread({name: "typo"}) + prefer("zone-c")'
	run 'layout web; audit'
	run 'fix web; layout web; audit'
}

test_blocked_domain() {
	namespace blocked
	deployment web 3 '{app: "web"}' 'spread({app: "web"})'
	taint a1 gpu
	scale web 6
	run 'stalled; layout web; audit'
	run 'fix web; layout web; audit'
}

test_cordoned_zone() {
	namespace cordoned
	deployment web 3 '{app: "web"}' 'spread({app: "web"})'
	kubectl cordon a1
	defer 'kubectl uncordon a1'
	scale web 6
	run 'stalled; layout web; audit'
	run 'follow uncordon; settle web; layout web; audit'
}

test_withheld_during_a_drain() {
	namespace drain
	deployment web 3 '{app: "web"}' 'spread({app: "web"})'
	taint a1 karpenter.sh/disrupted
	run 'audit; withheld'
	run 'add_hash web; stalled'
}

test_waiting_out_an_outage() {
	namespace outage
	deployment web 3 '{app: "web"}' 'spread({app: "web"}) | hashed'
	ready c1 False
	wait_for 'kubectl get node c1 -o json | jq -e .spec.taints'
	scale web 6
	run 'stalled; audit'
	ready c1 True
	untainted
	run 'settle web; layout web; audit'
}

test_dead_selector_beside_a_tainted_node() {
	namespace tainted
	taint a1 dedicated
	deployment web 4 '{app: "web"}' 'spread({name: "typo"}) + prefer("zone-c")'
	run 'layout web; audit'
	run 'fix web; layout web; audit'
	# The same fix without its nodeTaintsPolicy.
	constraint web '{"op": "remove", "path": "@/nodeTaintsPolicy"}'
	run 'stalled'
}

test_anti_affinity_stalls_the_surge_pod() {
	namespace surge
	deployment web 3 '{app: "web"}' 'spread({app: "web"}) + apart({app: "web"})'
	run 'audit; withheld'
	run 'add_hash web; stalled'
	kubectl -n "$NS" rollout undo deployment/web
	settle web
	kubectl -n "$NS" patch deployment/web -p '{"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}}'
	run 'fix web; layout web; audit'
}

test_anti_affinity_makes_a_deletion_a_trap() {
	namespace trap
	extra_node a2 zone-a
	extra_node a3 zone-a
	deployment web 5 '{app: "web"}' 'spread({app: "web"}) + apart({app: "web"}) | hashed | .topologySpreadConstraints[0].maxSkew = 2'
	# A node that joins with a pod that repels the workload makes an empty zone.
	extra_node d1 zone-d
	deployment loner 1 '{app: "loner"}' 'pin("zone-d") + apart({app: "web"})'
	run 'audit'
	delete_on a1
	run 'stalled'
}

test_planned_cordon() {
	namespace cordon
	extra_node d1 zone-d
	deployment web 2 '{app: "web"}' 'spread({name: "typo"}) + prefer("zone-c")'
	run 'layout web; audit'
	run 'follow cordon | sed "s/web-[a-z0-9-]*/web-POD/" | grep -v Waiting; settle web; crowd web'
}

test_stacked_siblings() {
	namespace siblings
	kubectl cordon a1 b1
	defer 'kubectl uncordon a1 b1'
	local n
	for n in 1 2; do
		deployment "dns$n" 1 "{app: \"dns\", n: \"$n\"}" 'spread({app: "dns"}) | .topologySpreadConstraints[0].nodeTaintsPolicy = "Honor"'
	done
	kubectl uncordon a1 b1
	untainted
	run 'crowd dns; audit'
	run 'follow delete >/dev/null; settle dns1; crowd dns; audit'
}

test_full_surge() {
	namespace full
	deployment web 2 '{app: "web"}' 'spread({app: "web"})'
	kubectl -n "$NS" patch deployment/web -p '{"spec": {"strategy": {"rollingUpdate": {"maxSurge": "100%"}}}}'
	run 'audit'
	run 'fix web; layout web; audit'
}

test_pending_for_cpu() {
	namespace cpu
	deployment web 3 '{app: "web"}' 'spread({app: "web"}) + cpu(5)'
	scale web 4
	run 'stalled; audit; withheld'
	run 'add_hash web; stalled'
}

test_a_full_node_does_not_hide_the_cause() {
	namespace full-node
	extra_node b2 zone-b
	deployment hog 1 '{app: "hog"}' '{nodeSelector: {"kubernetes.io/hostname": "b2"}} + cpu(8)'
	taint a1 gpu
	deployment web 2 '{app: "web"}' 'spread({app: "web"}) + cpu(1) | hashed'
	scale web 4
	run 'stalled; audit'
	run 'fix web; layout web; audit'
}

test_withheld_where_a_zone_would_empty() {
	namespace emptied
	deployment web 3 '{app: "web"}' 'spread({app: "web"})'
	taint a1 gpu
	run 'layout web; withheld'
	constraint web '{"op": "add", "path": "@/nodeTaintsPolicy", "value": "Honor"}'
	run 'add_hash web; settle web; layout web'
}

test_stateful_set() {
	local KIND=statefulset
	namespace ordered
	deployment db 3 '{app: "db"}' 'spread({name: "typo"}) + prefer("zone-c")'
	run 'layout db; audit'
	run 'fix db; layout db; audit'
	taint a1 gpu
	scale db 6
	run 'stalled; audit'
	run 'follow roll; settle db; layout db; audit'
}

test_fix_for_an_owner() {
	namespace owned
	deployment web 3 '{app: "web"}' 'spread({name: "typo"}) + prefer("zone-c")'
	kubectl -n "$NS" create configmap owner
	kubectl -n "$NS" patch deployment/web -p "$(kubectl -n "$NS" get configmap/owner -o json |
		jq '{metadata: {ownerReferences: [{apiVersion, kind, name: .metadata.name, uid: .metadata.uid}]}}')"
	# As an operator would, copy the printed YAML into the template.
	{ dump | st-spread -n "$NS" || true; } | sed -n '/^    topologySpreadConstraints:/,/^  [a-z]/{/^    /p}' >fix.yaml
	run 'layout web; kubectl -n $NS patch deployment/web --type merge -p "$(printf "spec:\n template:\n  spec:\n"; cat fix.yaml)"'
	run 'settle web; layout web; audit'
}

run_tests
