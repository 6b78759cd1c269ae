#!/usr/bin/env bash
# st-spread on made-up clusters, one for each rule of the audit and the plan.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"

setup() { need jq; }

# cluster EXPRESSION: writes the objects of a jq expression to the file "in". A
# node's zone is the first letter of its name.
cluster() {
	jq -n '
	def nodes(names): names | {kind: "Node", metadata: {name: ., labels: {zone: .[:1], host: .}}};
	def abc: nodes("a1", "b1", "c1");
	def by(key; l): {maxSkew: 1, topologyKey: key, whenUnsatisfiable: "DoNotSchedule", labelSelector: {matchLabels: l}};
	def hashed: .matchLabelKeys = ["pod-template-hash"];
	def pod(name; l; $node): {kind: "Pod", metadata: {name: name, labels: l}, spec: {nodeName: $node},
		status: {conditions: [{type: "Ready", status: "True"}]}};
	def of(kind; name): .metadata.ownerReferences = [{kind: kind, name: name, controller: true}];
	def workload(kind; name; l; n; constraints): {kind: kind, metadata: {name: name}, spec: {replicas: n, selector: {matchLabels: l},
		template: {metadata: {labels: l}, spec: {topologySpreadConstraints: [constraints]}}}};
	def pods($name; l; $hash; $on): range($on | length) as $i |
		pod("\($name)-\($hash)-\($i)"; l + {"pod-template-hash": $hash}; $on[$i]) | of("ReplicaSet"; "\($name)-\($hash)");
	def deployment($name; l; $on; constraints): workload("Deployment"; $name; l; $on | length; constraints), pods($name; l; "h" + $name; $on);
	def web($on; constraints): deployment("web"; {app: "web"}; $on; constraints);
	def zonal: by("zone"; {app: "web"});
	def spec(change): if .kind == "Deployment" then .spec |= change else . end;
	def template(change): spec(.template.spec |= change);
	def taint($key): .spec.taints += [{key: $key, effect: "NoSchedule"}];
	def apart(key; l): .affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution = [{topologyKey: key, labelSelector: {matchLabels: l}}];
	def everywhere(change): template(change) | if .kind == "Pod" then .spec |= change else . end;
	def waiting($why): if .spec.nodeName == "" then .status.conditions = [{type: "PodScheduled", reason: "Unschedulable", message: $why}] else . end;
	def set($on; c): workload("StatefulSet"; "queue"; {app: "queue"}; $on | length; c),
		(range($on | length) as $i | pod("queue-\($i)"; {app: "queue"}; $on[$i]) | of("StatefulSet"; "queue"));
	'"$1" >in
}

brief() { st-spread --json --plan <in | jq -c '[.workload, .topology_key, [.findings[] | .severity + " " + .kind], [.plan[]?.action]]'; }

test_skewed_is_repaired_by_deletions() {
	cluster 'abc, web(["a1", "a1", "a1", "a1", "b1", "b1"]; zonal | hashed)'
	run 'st-spread --plan <in'
}

test_cordon_is_advised_where_it_works() {
	cluster 'nodes("a1", "b1"), web(["a1", "a1"]; zonal), (pod("debug"; {app: "web", run: "debug"}; "b1"))'
	run 'st-spread --plan <in'
}

test_layouts_without_findings() {
	cluster 'abc, web(["a1", "b1"]; zonal)'
	run 'st-spread --strict <in'
	cluster 'abc, web(["a1", "b1", "c1"]; zonal) | spec(.strategy.rollingUpdate.maxSurge = 0)'
	run 'st-spread --strict <in'
	cluster 'abc, web(["a1", "b1", "c1"]; zonal) | spec(.strategy.type = "Recreate")'
	run 'st-spread --strict <in'
	cluster 'abc, web(["a1", "b1", "c1"]; by("zone"; {}) | hashed), deployment("api"; {app: "web", role: "api"}; ["a1", "a1"]; empty)'
	run 'st-spread --strict <in'
}

test_outgoing_pods_do_not_count_with_match_label_keys() {
	cluster 'abc, workload("Deployment"; "web"; {app: "web"}; 3; zonal | hashed), pods("web"; {app: "web"}; "old"; ["a1", "a1", "b1"]),
		(pods("web"; {app: "web"}; "new"; ["a1"]) | .metadata.creationTimestamp = "2025-01-01T00:00:00Z" | del(.status))'
	run 'st-spread --plan <in'
}

test_strangers_of_every_kind() {
	cluster 'abc, web(["a1", "b1", "c1"]; zonal), pod("debug"; {app: "web", run: "debug"}; "a1"),
		(pod("migrate-x"; {app: "web", "job-name": "migrate"}; "b1") | of("Job"; "migrate")),
		(pod("done-x"; {app: "web"}; "b1") | of("Job"; "done") | .status.phase = "Succeeded"),
		(pod("bare-x"; {app: "web", run: "bare"}; "c1") | of("ReplicaSet"; "bare"))'
	run 'st-spread <in'
}

test_stateful_set() {
	local db='abc, (range(3) as $i | pod("db-\($i)"; {app: "db", "controller-revision-hash": "db-1"}; ["a1", "a1", "b1"][$i]) | of("StatefulSet"; "db")),
		(workload("StatefulSet"; "db"; {app: "db"}; 3; by("zone"; {app: "db"}) | .matchLabelKeys = ["controller-revision-hash"])'
	cluster "$db)"
	run 'st-spread --plan <in'
	cluster "$db | .spec.volumeClaimTemplates = [{}])"
	run 'brief'
	cluster "$db), pod(\"twin\"; {app: \"db\", \"controller-revision-hash\": \"db-1\"}; \"c1\")"
	run 'st-spread <in'
}

test_dead_selectors() {
	local change
	for change in 'del(.labelSelector)' '.labelSelector = {}' '.labelSelector.matchLabels.app = "typo"' \
		'.labelSelector.matchLabels["pod-template-hash"] = "hweb"'; do
		cluster "abc, web([\"a1\", \"b1\", \"c1\"]; zonal | $change)"
		run 'st-spread <in | grep -E "selector:|fix:"'
	done
}

test_deployment_without_pods() {
	local others='abc, pod("other"; {}; "a1")'
	cluster "$others"', workload("Deployment"; "web"; {app: "web"}; 3; zonal | hashed | .labelSelector.matchLabels["pod-template-hash"] = "x")'
	run 'st-spread --plan <in'
	cluster "$others"', workload("Deployment"; "web"; {app: "web"}; 3; zonal | hashed)'
	run 'brief'
	cluster "$others"', workload("Deployment"; "web"; {app: "web"}; 0; zonal)'
	run 'brief'
}

test_one_patch_mends_several_constraints() {
	cluster 'abc, (web(["a1", "b1", "c1"]; zonal, by("host"; {app: "typo"}), (zonal | hashed | .whenUnsatisfiable = "ScheduleAnyway")) |
		.metadata.annotations["meta.helm.sh/release-name"] = "shop")'
	run 'st-spread <in'
	st-spread --json <in | jq -s '[.[].findings[].patch] | unique' >patches
	jq --slurpfile p patches 'if .kind == "Deployment" then . * $p[0][0] else . end' in >patched
	run 'jq length patches; st-spread --strict <patched'
}

test_many_hosts_make_a_small_table() {
	cluster 'nodes("a\(range(100; 160))"), web(["a150", "a150", "a150", "a107"]; by("host"; {app: "web"}) | hashed)'
	run 'st-spread --plan <in'
	run 'st-spread --json <in | jq -c "[.own, .counted] | map([length, add])"'
}

test_schedule_anyway_forces_nothing() {
	cluster 'abc, web(["a1", "a1", "b1"]; zonal | hashed | .whenUnsatisfiable = "ScheduleAnyway")'
	run 'st-spread --plan <in'
}

test_blocked_domains() {
	local tainted='nodes("a1", "b1"), (nodes("c1") | .spec.taints = [{key: "gpu", effect: "NoSchedule"}])'
	cluster "$tainted"', web(["a1", "b1", ""]; zonal | hashed)'
	run 'st-spread --plan <in'
	cluster "$tainted"', web(["a1", "b1", "b1"]; zonal | hashed | .nodeTaintsPolicy = "Honor")'
	run 'brief'
	cluster 'nodes("a1", "b1"), web(["a1", "b1", ""]; zonal | hashed | .minDomains = 3)'
	run 'st-spread <in | grep blocked'
	cluster 'abc, web([""]; by("rack"; {app: "web"}))'
	run 'st-spread <in | grep blocked'
}

test_what_is_left_out_is_said() {
	cluster 'abc, web(["a1", "gone"]; zonal), (pod("agent-x"; {}; "a1") | of("DaemonSet"; "agent") | .spec.topologySpreadConstraints = [zonal])'
	run 'st-spread <in'
}

test_pods_outside_the_constraint_are_said() {
	cluster 'abc, (nodes("x1") | del(.metadata.labels.zone)), web(["x1", "x1", "x1"]; zonal | hashed | .whenUnsatisfiable = "ScheduleAnyway")'
	run 'st-spread <in'
	cluster 'abc, (web(["a1", "a1", "a1"]; empty) | if .kind == "Pod" then .spec.topologySpreadConstraints = [zonal] else . end)'
	run 'st-spread <in'
}

test_a_closed_domain_can_still_be_crowded() {
	local closed='(nodes("a1") | .spec.taints = [{key: "retiring", effect: "NoSchedule"}]), nodes("b1", "c1")'
	cluster "$closed"', web(["a1", "a1", "a1"]; zonal | hashed | .nodeTaintsPolicy = "Honor")'
	run 'st-spread --plan <in'
	cluster "$closed"', web(["a1", "a1", "a1"]; zonal | hashed | .whenUnsatisfiable = "ScheduleAnyway")'
	run 'brief'
	cluster "$closed"', web(["a1", "b1", "c1"]; zonal | hashed | .nodeTaintsPolicy = "Honor")'
	run 'brief'
}

test_custom_resources_are_audited_from_their_pods() {
	local kafka='def brokers($on; c): range($on | length) as $i | pod("kafka-\($i)"; {cluster: "k", role: "broker", id: "\($i)"}; $on[$i]) |
		of("StrimziPodSet"; "kafka") | .spec.topologySpreadConstraints = [c]; abc, pod("exporter"; {cluster: "k", role: "exporter"}; "c1")'
	cluster "$kafka"', brokers(["a1", "a1", "b1"]; by("zone"; {cluster: "k"}))'
	run 'st-spread --plan <in'
	run 'st-spread --json <in | jq -c ".findings[] | del(.message)"'
	cluster "$kafka"', brokers(["a1", "b1", "c1"]; by("zone"; {cluster: "k", role: "broker"}))'
	run 'st-spread --strict <in'
}

test_argo_rollout() {
	local argo='def key: "rollouts-pod-template-hash";
		def merged($hash): .matchLabelKeys = [key] | .labelSelector.matchExpressions = [{key: key, operator: "In", values: [$hash]}];
		def revision($hash; $on; c): ({kind: "ReplicaSet", metadata: {name: "web-\($hash)"}} | of("Rollout"; "web")),
			(range($on | length) as $i | pod("web-\($hash)-\($i)"; {app: "web", (key): $hash}; $on[$i]) |
			of("ReplicaSet"; "web-\($hash)") | .spec.topologySpreadConstraints = [c]); abc'
	cluster "$argo"', revision("v1"; ["a1", "a1", "b1"]; zonal)'
	run 'st-spread <in'
	cluster "$argo"', revision("v1"; ["a1", "a1", "b1", "c1"]; zonal | merged("v1")),
		(revision("v2"; ["a1"]; zonal | merged("v2")) | .metadata.creationTimestamp = "2025-01-01T00:00:00Z")'
	run 'st-spread --strict <in'
}

test_the_hash_shuts_out_a_twin() {
	local twin='abc, pod("copy"; {app: "web"}; "c1")'
	cluster "$twin"', web(["a1", "b1"]; zonal)'
	run 'st-spread <in | grep -E "risk |fix:"'
	cluster "$twin"', web(["a1", "b1"]; by("zone"; {app: "typo"}))'
	run 'st-spread <in | grep -E "risk |fix:"'
}

test_a_fix_keeps_the_future_pods_of_a_stateful_set() {
	cluster 'abc, workload("StatefulSet"; "db"; {app: "db"}; 0; by("zone"; {app: "db"})),
		(pod("old-0"; {app: "db", "apps.kubernetes.io/pod-index": "0", tier: "old"}; "a1") | of("StatefulSet"; "old"))'
	run 'st-spread <in | grep fix:'
}

test_notes_say_what_a_patch_runs_into() {
	local change
	for change in '.metadata.annotations["argocd.argoproj.io/tracking-id"] = "shop:apps/Deployment:default/web"' \
		'.metadata.labels["kustomize.toolkit.fluxcd.io/name"] = "apps"' '.metadata.ownerReferences = [{kind: "Kafka", name: "k"}]' \
		'.spec.strategy.type = "Recreate"'; do
		cluster "abc, (web([\"a1\"]; zonal | del(.labelSelector)) | if .kind == \"Deployment\" then $change else . end)"
		run 'st-spread <in 2>&1 | grep -E "note:|fix: in"'
	done
}

test_no_deletion_where_the_replacement_has_another_template() {
	cluster 'abc, web(["a1", "a1", "b1"]; zonal | hashed) | spec(.paused = true)'
	run 'st-spread --plan <in | grep -A1 plan:'
	local db='abc, (range(4) as $i | pod("db-\($i)"; {app: "db", "controller-revision-hash": "db-1"}; "a1") | of("StatefulSet"; "db")),
		(workload("StatefulSet"; "db"; {app: "db"}; 4; by("zone"; {app: "db"})) | .spec.updateStrategy.type = "OnDelete"'
	cluster "$db"' | .status.updateRevision = "db-2")'
	run 'st-spread --plan <in | grep -A1 plan:'
	cluster "$db"') | select(.metadata.name != "c1")'
	run 'st-spread --plan <in | grep -A2 plan:'
}

test_two_constraints_do_not_both_delete() {
	cluster 'abc, web(["a1", "a1", "b1"]; (zonal, by("host"; {app: "web"})) | hashed)'
	run 'brief'
}

test_only_useful_nodes_are_uncordoned() {
	cluster 'nodes("a1", "b1"), (nodes("c1", "c2") | .spec.unschedulable = true |
		if .metadata.name == "c2" then .spec.taints = [{key: "ToBeDeletedByClusterAutoscaler", effect: "NoSchedule"}] else . end),
		web(["a1", "b1", ""]; zonal | hashed)'
	run 'st-spread --plan <in | grep "kubectl uncordon"'
}

# advice: the report without its tables.
advice() { st-spread --plan <in 2>&1 | grep -E '^ *(ok|fault|risk|plan|without|fix|no fix|note|not simulated|kubectl)'; }

test_a_fix_ignores_nodes_that_are_closed_for_good() {
	local on
	for on in '"a1", "a1", "a1", "b1"' '"a1", "a1"' '"a1"'; do
		cluster 'nodes("a1", "b1"), (nodes("m1", "m2") | taint("etcd")), web(['"$on"']; by("host"; {app: "typo"}))'
		run 'advice | grep "^  fix:"'
	done
}

test_a_passing_state_gets_no_fix() {
	local state
	for state in 'taint("ToBeDeletedByClusterAutoscaler")' '.status.conditions = [{type: "Ready", status: "Unknown"}]' '.spec.unschedulable = true'; do
		cluster 'abc, (nodes("d1", "d2") | '"$state"'), web(["a1", "b1", "c1", ""]; zonal)'
		run 'advice'
	done
	cluster 'abc, (nodes("d1") | taint("node.kubernetes.io/not-ready")),
		web(["a1", "b1", "c1", ""]; zonal | hashed | .minDomains = 4 | .nodeTaintsPolicy = "Honor")'
	run 'advice'
}

test_no_pod_is_moved_while_a_zone_is_away() {
	local web='nodes("a1", "b1"), web(["a1", "a1", "a1", "b1"]; zonal | hashed | .nodeTaintsPolicy = "Honor")'
	cluster "$web"', (nodes("c1") | taint("node.kubernetes.io/unreachable"))'
	run 'advice'
	cluster "$web"', (nodes("c1") | taint("gpu"))'
	run 'advice'
}

test_a_zone_that_is_left_out_is_named() {
	local web='web(["a1", "a1", "b1", "c1"]; zonal | .nodeTaintsPolicy = "Honor" | '
	cluster 'abc, (nodes("d1") | taint("node.kubernetes.io/disk-pressure")), '"$web"'.)'
	run 'advice'
	cluster 'abc, (nodes("d1") | taint("gpu")), '"$web"'hashed)'
	run 'advice; st-spread --json <in | jq -c .notes'
	cluster 'abc, (nodes("d1") | .status.conditions = [{type: "Ready", status: "False"}]),
		(web(["a1", "b1", "c1", "d1"]; zonal | hashed) | if .spec.nodeName == "d1" then del(.status) else . end)'
	run 'advice'
}

test_one_domain_is_no_spread() {
	cluster 'nodes("a1", "b1", "b2"), web(["b1", "b2", "b2"]; zonal | hashed) | template(.nodeSelector.zone = "b")'
	run 'advice'
	cluster 'nodes("a1", "a2"), web(["a1", "a2"]; zonal | hashed)'
	run 'advice'
	cluster 'nodes("a1", "a2"), web(["a1"]; zonal | hashed)'
	run 'advice'
}

test_siblings_of_one_replica_stay_pooled() {
	local pool='def shard($n; $on): deployment("shard\($n)"; {app: "web", shard: "\($n)"}; $on; zonal); abc, shard(1; ["b1"])'
	cluster "$pool"', shard(2; ["a1"]), shard(3; ["c1"])'
	run 'advice'
	cluster "$pool"', shard(2; ["c1"]), shard(3; ["c1"])'
	run 'advice'
	cluster "$pool"', shard(2; ["a1", "c1"])'
	run 'advice'
}

test_anti_affinity_stalls_a_rollout() {
	local web='web(["a1", "b1"]; zonal) | everywhere(apart("host"; {app: "web"}))'
	cluster 'nodes("a1", "b1"), '"$web"
	run 'advice; st-spread --json <in | jq -c ".findings[] | keys"'
	cluster 'nodes("a1", "b1"), '"$web"' | spec(.strategy.rollingUpdate.maxUnavailable = 1)'
	run 'brief'
	# The spare node serves only if the first old pod to go is in the other zone.
	cluster 'nodes("a1", "a2", "b1"), '"$web"
	run 'advice'
	cluster 'nodes("a1", "a2", "b1", "b2"), '"$web"
	run 'brief'
}

test_anti_affinity_of_other_pods() {
	local scope
	for scope in . '.namespaces = ["default"]' '.namespaceSelector = {}'; do
		cluster 'nodes("a1", "b1", "b2"), web(["a1", "a1"]; zonal | hashed), (pod("loner"; {}; "b2") | .metadata.namespace = "batch" |
			.spec |= (apart("zone"; {app: "web"}) | .affinity.podAntiAffinity[][] |= ('"$scope"')))'
		run 'advice'
	done
}

test_a_large_rollout_is_sampled() {
	cluster 'nodes("\("a", "b")\(range(40))"), web(["\("a", "b")\(range(20))"]; zonal) | everywhere(apart("host"; {app: "web"}))'
	run 'advice | grep -v fix:'
}

test_the_cause_of_a_pending_pod_comes_first() {
	cluster 'nodes("a1", "b1"), web(["a1", "b1", ""]; zonal) | waiting("0/2 nodes are available: 2 Insufficient memory. preemption: none")'
	run 'advice'
	cluster 'nodes("a1", "b1"), web(["a1", "b1", ""]; zonal | hashed) | everywhere(apart("host"; {app: "web"}))'
	run 'advice'
	cluster 'abc, web(["a1", "b1"]; (by("host"; {app: "web"}), by("rack"; {app: "web"})) | hashed)'
	run 'advice'
}

test_rollouts() {
	cluster 'nodes("a1", "b1", "c1", "d1"), web(["a1", "b1", "c1"]; zonal)'
	run 'brief'
	cluster 'nodes("a1", "b1", "c1", "d1"), web(["a1", "b1", "c1"]; zonal) | spec(.strategy.rollingUpdate.maxSurge = 2)'
	run 'brief'
	cluster 'nodes("a1", "b1"), workload("Deployment"; "web"; {app: "web"}; 2; zonal | hashed), pods("web"; {app: "web"}; "old"; ["a1", "b1"]),
		(pods("web"; {app: "web"}; "new"; ["a1"]) | .metadata.creationTimestamp = "2025-01-01T00:00:00Z")'
	run 'advice'
}

test_the_rollout_of_a_stateful_set() {
	local dead='by("zone"; {app: "typo"})' claims='if .kind == "StatefulSet" then .spec.volumeClaimTemplates = [{}] else . end'
	cluster 'nodes("a1", "b1"), set(["a1", "a1", "a1", "b1"]; '"$dead) | $claims"
	run 'advice | grep -v fix:'
	cluster 'nodes("a1", "b1"), set(["a1", "b1"]; '"$dead) | $claims"
	run 'advice | grep -v fix:'
	cluster 'nodes("a1", "b1"), set(["a1", "b1"]; '"$dead"') | if .metadata.name == "queue-0" then del(.status) else . end'
	run 'advice'
	cluster 'nodes("a1", "b1"), (nodes("c1") | taint("gpu")), set(["a1", "b1", ""]; by("zone"; {app: "queue"}))'
	run 'advice'
}

test_what_is_not_simulated_is_said() {
	cluster 'abc, web(["a1", "b1", "c1"]; zonal) | template(.containers = [{ports: [{hostPort: 53}]}] | .schedulerName = "batch" |
		.volumes = [{persistentVolumeClaim: {}}] | .affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution = [{}])'
	run 'st-spread <in | grep "not simulated"'
	run 'st-spread --json --plan <in | jq -c "(.findings[], .plan[]).not_simulated"'
}

test_a_fix_goes_where_the_constraint_comes_from() {
	cluster 'abc, (web(["a1", "b1", "c1"]; zonal) | if .kind == "Deployment" then of("Gateway"; "edge") else . end)'
	run 'st-spread <in; st-spread --json <in | jq -c ".findings[] | keys"'
	cluster 'abc, (web(["a1", "b1", "c1"]; empty) | if .kind == "Pod" then .spec.topologySpreadConstraints = [by("zone"; {app: "typo"})] else . end)'
	run 'st-spread <in; st-spread --json <in | jq -c ".findings[] | keys"'
}

test_the_report_is_short() {
	cluster 'nodes("a1", "b1"), (("cart", "mail", "news") as $n | deployment($n; {app: $n}; ["a1", "b1"]; by("zone"; {app: $n}))),
		(("db", "log") as $n | deployment($n; {app: $n}; ["a1", "a1"]; by("zone"; {app: $n}) | hashed) | template(.nodeSelector.zone = "a")),
		deployment("free"; {app: "free"}; ["a1", "b1"]; empty), deployment("heap"; {app: "heap"}; ["b1", "b1"]; empty),
		deployment("solo"; {app: "solo"}; ["b1"]; empty) |
		if .kind == "Node" then .metadata.labels["topology.kubernetes.io/zone"] = .metadata.labels.zone else . end'
	run 'st-spread --plan <in'
	run 'st-spread --json <in | jq -r .workload'
}

run_tests
