# shellcheck shell=bash
# A control plane on loopback, without kubelets. Its nodes have no addresses.

start_control_plane() {
	local dir etcd peer port servers=$ROOT/.tools/conda/kube-apiserver/bin
	dir=$(server_dir k8s)
	etcd=http://127.0.0.1:$(free_port) peer=http://127.0.0.1:$(free_port) port=$(free_port)
	export KUBECONFIG=$dir/config KUBECACHEDIR=$dir/cache
	unset KUBERNETES_SERVICE_HOST KUBERNETES_SERVICE_PORT KUBERNETES_MASTER
	openssl genrsa -out "$dir/accounts.key" 2048 2>/dev/null
	local token
	token=$(openssl rand -hex 16)
	echo "$token,admin,1,system:masters" >"$dir/tokens"
	cat >"$KUBECONFIG" <<-EOF
		apiVersion: v1
		kind: Config
		current-context: test
		clusters: [{name: test, cluster: {server: "https://127.0.0.1:$port", certificate-authority: "$dir/apiserver.crt"}}]
		users: [{name: test, user: {token: "$token"}}]
		contexts: [{name: test, context: {cluster: test, user: test}}]
	EOF

	spawn "$dir/etcd.log" etcd --data-dir "$dir/etcd" --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
		--listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer"
	wait_ready $! "$dir/etcd.log" "curl -fs $etcd/health"
	spawn "$dir/api.log" kube-apiserver --etcd-servers "$etcd" --cert-dir "$dir" --token-auth-file "$dir/tokens" \
		--bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$port" --service-cluster-ip-range 10.0.0.0/24 \
		--service-account-key-file "$dir/accounts.key" --service-account-signing-key-file "$dir/accounts.key" \
		--service-account-issuer "https://127.0.0.1:$port" --endpoint-reconciler-type none --disable-admission-plugins ServiceAccount
	wait_ready $! "$dir/api.log" 'kubectl get --raw /readyz'
	spawn "$dir/controllers.log" "$servers/kube-controller-manager" --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false \
		--controllers deployment,replicaset,statefulset,garbagecollector,nodelifecycle --node-monitor-grace-period 24h
	spawn "$dir/scheduler.log" "$servers/kube-scheduler" --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false
	disown -a # the API server is slow to stop, and bash would announce its killing
}

# add_node NAME ZONE
add_node() {
	jq -n --arg name "$1" --arg zone "$2" '{cpu: "8", memory: "32Gi", pods: "110"} as $room | {
		apiVersion: "v1", kind: "Node",
		metadata: {name: $name, labels: {"kubernetes.io/hostname": $name, "topology.kubernetes.io/zone": $zone}},
		status: {capacity: $room, allocatable: $room, conditions: [{type: "Ready", status: "True", lastHeartbeatTime: (now | todate)}]}
	}' | kubectl create -f - >/dev/null
}

# start_pods: does the kubelets' part, and reports every bound pod as Ready.
start_pods() {
	local pod
	for pod in $(kubectl -n "$NS" get pods --field-selector 'status.phase=Pending,spec.nodeName!=' -o name); do
		kubectl -n "$NS" patch "$pod" --subresource status -p '{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}'
	done
}

# settle NAME: waits until a Deployment, or a workload of the kind $KIND, has just its wanted pods, all current and Ready.
settle() {
	wait_for "start_pods; kubectl -n $NS get ${KIND:-deployment}/$1 -o json | jq -e '.status.observedGeneration == .metadata.generation and
		([.spec.replicas, .status.replicas, .status.updatedReplicas, .status.readyReplicas] | unique | length == 1)'"
}
