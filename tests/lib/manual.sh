# shellcheck shell=bash
# Runs the commands of the manual, in a scene that makes their names true. Source it after servers.sh.

read_page() { perl "$TESTS/lib/docs.pl" "$@"; }

# excused COMMAND: succeeds for the commands that are not run here.
excused() {
	case $1 in
	systemctl\ * | journalctl\ *) ;;                                    # they need systemd
	kubectl\ *) ;;                                                      # it needs a cluster
	make\ test* | make\ lint | make\ build | make\ bench*) ;;           # the test suite and the benchmark
	go\ test\ * | tests/* | [A-Z]*=*\ tests/*) ;;                       # parts of the test suite
	make\ demo) ;;                                                      # it builds all; 900-demo.sh runs its script
	make\ demo-fleet) ;;                                                # it builds all, and starts a cluster of its own
	make\ install | make\ dist | go\ install\ ./cmd/...) ;;             # they build all, as 910-install.sh does
	dpkg\ -i\ * | rpm\ -U\ * | tar\ -xf\ stretcher-*) ;;                # they need make dist, and install on the system
	st-fleet\ *\ *) return 1 ;;
	st-fleet\ *) ;; # the name of a verb
	*) return 1 ;;
	esac
}

# set_scene: starts Consul, S3 and one host, and makes build/ and the README's deploy.yml.
# A stand-in for systemctl notes each call in the file $RESTARTS.
set_scene() {
	export RESTARTS=$WORK/restarts PATH=$WORK/bin:$PATH
	start_consul
	# A new master takes 15 s to make its usual seven volumes, and holds up uploads meanwhile.
	WEED_MASTER_VOLUME_GROWTH_COPY_1=1 start_s3
	mkdir -p bin build etc/stretcher var/log
	printf '#!/bin/sh\necho "$*" >>"$RESTARTS"\n' >bin/systemctl
	chmod +x bin/systemctl
	ln -s "$ROOT/examples" examples
	ln -s "$WORK/deploy.pub" etc/stretcher/deploy.pub
	ln -s "$TESTS/samples/k8s/sidecar.json" dump.json
	echo 0 >build/version
	localize "$(read_page manifests "$ROOT/README.md" | head -zn 1 | tr -d '\0')" >plain.yml
	cp plain.yml deploy.yml
	consul services register -name web
	start_host 'consul watch -type key -key deploy/web stretcher'
}

# localize TEXT: moves the manual's paths, addresses and sample release IDs into the scene.
localize() {
	sed -E "s#([ >]|file://)/(srv|etc|var)/#\1$WORK/\2/#g; s#(localhost|127\.0\.0\.1):8500#$CONSUL_HTTP_ADDR#g
		s/7d13c717e958|3f9a1c/${RELEASE:-}/g; s/ web-1\b/ $(node)/" <<<"$1"
}

# push [LINE...]: announces a new build, with these lines added to its manifest. Sets RELEASE.
push() {
	echo >>build/version
	printf '%s\n' "$(cat plain.yml)" "$@" >next.yml
	st-pack build --manifest next.yml --to s3://releases/web/ | st-push --key deploy/web >pushed.json || return
	RELEASE=$(jq -r .release pushed.json)
}

push_paused() { STRETCHER_PAUSED=true push; }

node() { curl -fs "$CONSUL_HTTP_ADDR/v1/agent/self" | jq -r .Config.NodeName; }

settle() { st-status web --wait --timeout 60; }

# ship: deploys a new build. Its complete manifest becomes deploy.yml, here and in the bucket.
ship() {
	push && settle && s3_curl releases/web/latest.yml >deploy.yml && s3_put deploy.yml s3://releases/web/deploy.yml
}

stop_host() {
	[ -z "${HOST_PID:-}" ] || { kill "$HOST_PID" && wait "$HOST_PID"; } || true
	HOST_PID=
}

# start_host COMMAND: makes this the host's key watch.
start_host() {
	stop_host
	spawn "$WORK/host.log" bash -c "exec $1"
	HOST_PID=$! HOST_COMMAND=$1
}

# prepare COMMAND: brings about the state that the manual's text assumes for it.
prepare() {
	case $1 in
	st-fleet\ approve*) push_paused ;;
	st-fleet\ restart*) ship ;;
	st-fleet\ unhold*) st-fleet hold web "$(node)" --reason test ;;
	st-fleet\ rollback*) push && settle && ship ;;
	*--previous* | *--exit-code* | st-fetch\ \|*) ship ;;
	st-fleet\ halt*) stop_host && push 'rollout: {max_unavailable: 1}' ;;
	st-fleet\ resume*) stop_host && push 'rollout: {max_unavailable: 1}' && st-push --halt web && start_host "$HOST_COMMAND" ;;
	*--public-key*) s3_put deploy.yml s3://releases/web/deploy.yml && s3_put deploy.yml.minisig s3://releases/web/deploy.yml.minisig ;;
	esac
}

# tidy COMMAND: waits for what it set off, so that the next one finds a healthy host at rest.
tidy() {
	case $1 in
	st-fleet\ halt*) start_host "$HOST_COMMAND" && ship ;;
	*--paused*) st-fleet approve web && settle ;;
	st-fleet\ freeze*) st-fleet thaw web ;;
	st-fleet\ hold*) st-fleet unhold web "$(node)" ;;
	*\>patch.json) jq -e .spec patch.json ;;
	*st-push* | st-fleet*) settle ;;
	consul\ kv\ put*) wait_for 'grep /deploy.yml host.log' && settle ;;
	consul\ event* | serf\ event*) wait_for "[ \$(wc -l <$HEARD) = 2 ]" && settle ;;
	esac
}

# listen COMMAND: starts an event watch or a Serf agent. It fails unless an event then makes that deploy.
listen() {
	local url=s3://releases/web/deploy.yml gossip
	HEARD=$(mktemp "$WORK/restarts.XXX")
	local -x RESTARTS=$HEARD
	if [[ $1 = serf* ]]; then
		gossip=127.0.0.1:$(free_port)
		SERF_RPC_ADDR=127.0.0.1:$(free_port)
		export SERF_RPC_ADDR
		spawn "$RESTARTS.log" bash -c "exec $1 -bind=$gossip -advertise=$gossip -rpc-addr=$SERF_RPC_ADDR"
		wait_ready $! "$RESTARTS.log" 'serf members'
		if [[ $1 = *query:* ]]; then
			serf query -timeout 1s deploy $url
			wait_for 'grep "deployed release" var/log/stretcher.log'
		else
			serf event -coalesce=false deploy $url
		fi
	else
		spawn "$RESTARTS.log" bash -c "exec $1"
		consul event -name deploy $url
	fi
	wait_ready $! "$RESTARTS.log" "test -s $RESTARTS"
	settle
}

# with_acls COMMAND: runs it against a server of its own, which has ACLs.
with_acls() (
	export CONSUL_HTTP_TOKEN=root
	start_consul -hcl='primary_datacenter="dc1"' -hcl='acl{enabled=true tokens{master="root"}}'
	wait_for 'consul acl policy list'
	bash -o pipefail -c "$1"
)

# input_for COMMAND: prints what a command that begins with a stage is meant to read.
input_for() {
	case $1 in
	stretcher* | st-fetch*) echo s3://releases/web/deploy.yml ;;
	*st-verify*) cat deploy.yml ;;
	esac
}

# execute COMMAND: runs it, with pipefail. One that never ends is started, and must deploy.
execute() {
	case $1 in
	consul\ watch\ -type\ key*) start_host "$1" && push && settle ;;
	consul\ watch* | serf\ agent*) listen "$1" ;;
	*consul\ acl*) with_acls "$1" ;;
	*) bash -o pipefail -c "$1" < <(input_for "$1") ;;
	esac
}

# exit_code_of COMMAND: prints the one that it must have. The sample dump has a fault.
exit_code_of() { if [[ $1 = st-spread*dump.json* ]]; then echo 1; else echo 0; fi; }

# run_page PAGE: runs its commands in order. It prints those that fail, or are neither run nor excused.
run_page() {
	local commands written command paths status
	local runnable='^([A-Z_]+=.* )?(st-[a-z]+|stretcher|consul|serf|minisign|echo|sed|tar|curl -s 127[.0-9:]+/[^ ]*)( |$)'
	local outside="[ <>=]/[a-z]"
	mapfile -d '' commands < <(read_page commands "$1")
	for written in "${commands[@]}"; do
		! excused "$written" || continue
		command=$(localize "$written")
		paths=${command//"$WORK"/WORK}
		if ! [[ $command =~ $runnable ]] || [[ ${paths//\/dev\/null/} =~ $outside ]]; then
			echo "${1##*/}: neither run nor excused: $written"
			continue
		fi
		prepare "$command" >&2 || fail "cannot prepare for: $written"
		status=0
		execute "$command" >"$WORK/output" 2>&1 || status=$?
		echo "$written" >>"$WORK/ran"
		if [ "$status" = "$(exit_code_of "$command")" ]; then
			tidy "$command" >&2 || fail "it did not have its effect: $written"
		else
			echo "${1##*/}: exit $status: $written"
			sed 's/^/    /' "$WORK/output"
		fi
	done
}
