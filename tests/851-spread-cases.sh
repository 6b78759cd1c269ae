#!/usr/bin/env bash
# st-spread on made-up clusters, one for each rule of the audit and the plan.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/lib/harness.sh"
# shellcheck source=tests/lib/clusters.sh
. "$TESTS/lib/clusters.sh"

setup() { need jq; }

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

run_tests
