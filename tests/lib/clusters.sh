# shellcheck shell=bash
# Made-up Kubernetes clusters, and short forms of st-spread's report.

# cluster EXPRESSION: writes the objects of a jq expression to the file "in". A
# node's zone is the first letter of its name.
cluster() {
	jq -n '
	def nodes(names): names | {kind: "Node", metadata: {name: ., labels: {zone: .[:1], host: .}}};
	def labelled: .metadata.labels += {"topology.kubernetes.io/zone": .metadata.labels.zone, "kubernetes.io/hostname": .metadata.name};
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

# advice: the report without its tables.
advice() { st-spread --plan <in 2>&1 | grep -E '^ *(ok|fault|risk|plan|without|fix|no fix|note|not simulated|kubectl)'; }
