#!/usr/bin/env bash
# st-spread on made-up clusters, where the obvious advice would do harm.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/clusters.sh
. "$TESTS/lib/clusters.sh"

setup() { need jq; }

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
		if .kind == "Node" then labelled else . end'
	run 'st-spread --plan <in'
	run 'st-spread --json <in | jq -r .workload'
}

test_alike_risks_are_grouped_whoever_manages_them() {
	local shop='nodes("a1", "b1"), (("cart", "mail") as $n | deployment($n; {app: $n}; ["a1", "b1"]; by("zone"; {app: $n})) | if .kind != "Deployment" then . else '
	cluster "$shop"'.metadata.annotations["meta.helm.sh/release-name"] = $n end)'
	run 'st-spread <in'
	cluster "$shop"'of("Gateway"; $n) end)'
	run 'st-spread <in'
	cluster '(nodes("a1") | labelled), (range(10) as $n | deployment("d\($n)"; {}; ["a1", "a1"]; empty))'
	run 'st-spread <in'
	cluster '(nodes("a1", "b1") | labelled), (range(7) as $n | deployment("d\($n)"; {}; ["a1", "a1"]; empty))'
	run 'st-spread <in'
}

test_a_fix_does_not_empty_a_zone_for_a_risk() {
	local closed='(nodes("c1") | taint("gpu"))'
	cluster "$closed"', nodes("a1", "b1"), web(["a1", "b1", "c1"]; zonal)'
	run 'advice'
	cluster "$closed"', nodes("a1", "b1"), web(["a1", "a1", "a1", "c1"]; by("zone"; {app: "typo"}))'
	run 'advice | grep -v "^  fix:"'
	cluster "$closed"', nodes("a1"), web(["a1", "a1", "a1", "c1"]; by("zone"; {app: "typo"}))'
	run 'advice'
}

test_a_taint_that_comes_with_a_cordon_is_temporary() {
	local web='nodes("a1", "b1"), web(["a1", "b1", ""]; zonal | hashed)' cordoned='(nodes("c1") | .spec.unschedulable = true | taint'
	cluster "$web, $cordoned"'("example.com/replacing"))'
	run 'brief'
	cluster "$web, $cordoned"'("gpu")), (nodes("a2") | taint("gpu"))'
	run 'brief'
	cluster "$web, $cordoned"'("node-role.kubernetes.io/control-plane"))'
	run 'brief'
	cluster "$web"', (nodes("c1") | taint("example.com/maintenance"))'
	run 'brief'
}

test_an_outage_stops_all_advice_for_the_workload() {
	local down='(nodes("c1") | taint("node.kubernetes.io/unreachable"))'
	cluster "$down"', nodes("a1", "b1"), web(["a1", "a1", "b1"]; zonal | hashed) | template(.tolerations = [{operator: "Exists"}])'
	run 'advice'
	cluster "$down"', nodes("a1", "b1"), web(["a1", "b1"]; zonal)'
	run 'advice'
	local hosts='by("kubernetes.io/hostname"; {app: "web"}) | .nodeTaintsPolicy = "Honor"'
	cluster "($down"', nodes("a1", "a2", "b1") | labelled), web(["a1", "a1", "a1", "b1"]; '"$hosts)"
	run 'advice'
	# One host of a zone is no outage.
	cluster "($down"', nodes("a1", "c2") | labelled), web(["a1", "a1", "c2", "c2"]; '"$hosts)"
	run 'brief'
}

test_a_deletion_does_not_break_another_constraint() {
	local both='(zonal | .whenUnsatisfiable = "ScheduleAnyway"), by("host"; {app: "web"})'
	cluster 'nodes("a1", "b1", "b2", "b3"), web(["a1", "a1", "b1", "b2"]; ('"$both"') | hashed)'
	run 'advice'
	cluster 'nodes("a1", "a2", "b1", "b2", "b3"), web(["a1", "a1", "b1", "b2"]; ('"$both"') | hashed)'
	run 'advice'
	cluster 'nodes("a1", "b1"), (nodes("x1") | del(.metadata.labels.zone)), web(["a1", "a1"]; zonal | hashed | .whenUnsatisfiable = "ScheduleAnyway")'
	run 'advice'
}

test_the_first_cause_is_the_one_that_stops_the_pod() {
	local gpu='nodes("a1", "b1"), (nodes("c1") | taint("gpu"))'
	cluster "$gpu"', web(["a1", "b1", ""]; zonal | hashed) | waiting("1 Insufficient cpu, 1 node(s) did not match pod topology spread constraints")'
	run 'brief'
	cluster "$gpu"', web(["a1", "b1", ""]; zonal | hashed) | everywhere(apart("host"; {app: "web"}))'
	run 'brief'
	cluster 'abc, web(["a1", "b1", "c1", ""]; zonal) | waiting("it has scheduling gates") | (.status.conditions[]? | select(.reason).reason) = "SchedulingGated"'
	run 'advice'
	cluster 'abc, web(["a1", "b1", "c1"]; zonal) | del(.status)'
	run 'brief'
	cluster 'abc, web(["a1", "b1"]; zonal | hashed) | spec(.replicas = 3) |
		if .kind == "Deployment" then .status.conditions = [{type: "ReplicaFailure", status: "True", message: "exceeded quota"}] else . end'
	run 'advice'
}

test_no_ok_without_a_spread() {
	cluster '(abc | taint("gpu")), web(["a1", "b1", "c1"]; zonal | hashed)'
	run 'advice'
	cluster 'nodes("a1", "b1"), web(["a1", "a1"]; zonal | hashed | .maxSkew = 2), (pod("loner"; {}; "b1") | .spec |= apart("zone"; {app: "web"}))'
	run 'advice'
}

test_a_webhook_may_add_more_than_constraints() {
	cluster 'abc, (nodes("a2", "b2") | .metadata.labels.pool = "web"), (web(["a2", "a2", "b2"]; empty) |
		if .kind == "Pod" then .spec += {topologySpreadConstraints: [zonal | hashed], nodeSelector: {pool: "web"}} else . end)'
	run 'advice'
}

test_one_replica_is_not_isolated() {
	cluster 'abc, web(["a1"]; zonal), deployment("standby"; {app: "web", role: "standby"}; ["b1"]; empty)'
	run 'advice'
	cluster 'abc, (deployment("disk"; {app: "web", n: "1"}; ["a1"]; zonal) | template(.volumes = [{persistentVolumeClaim: {}}])),
		deployment("free"; {app: "web", n: "2"}; ["a1"]; zonal)'
	run 'advice | grep -v skewed'
}

test_a_stall_names_its_remedy_with_care() {
	local apart='everywhere(apart("host"; {app: "web"}))' dead='by("zone"; {app: "typo"})'
	cluster 'nodes("a1", "b1"), (nodes("a2") | .spec.unschedulable = true), web(["a1", "b1"]; zonal) | '"$apart"
	run 'advice | grep "no fix"'
	cluster 'nodes("a1"), web(["a1"]; '"$dead) | $apart"
	run 'advice | grep "no fix"'
	cluster 'nodes("a1", "a2", "b1", "b2"), (pod("old"; {}; "a1") | .metadata.deletionTimestamp = "2025-01-01T00:00:00Z"), web(["a1", "b1"]; zonal) | '"$apart"
	run 'advice | grep "not simulated"'
}

run_tests
