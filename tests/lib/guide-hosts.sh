# shellcheck shell=bash
# Hosts on which a guide's commands run as they are written. Each has a name, an /etc and a /srv of its own, in a
# namespace, and its own Consul agent if the test has started a server. Source it after servers.sh.

UNSHARE=(unshare --mount --uts)
[ "$(id -u)" = 0 ] || UNSHARE+=(--map-root-user)

need_hosts() { "${UNSHARE[@]}" true 2>/dev/null || skip "needs a mount namespace"; }

# add_host NAME: makes the host, as the package leaves it. NAME ends in a number: odd for zone a, even for b.
add_host() {
	local home=$WORK/hosts/$1 zones=(b a)
	mkdir -p "$home"/{etc/stretcher,srv,units}
	cp -RP /etc/{passwd,group} "$home/etc"
	[ ! -d /etc/alternatives ] || cp -RP /etc/alternatives "$home/etc"
	CLIENT_ADDR=$CONSUL_HTTP_ADDR
	[ -z "${CONSUL_PID:-}" ] || start_consul_client "$1" "${zones[${1##*[a-z]} % 2]}"
	echo "$CLIENT_ADDR" >"$home/agent"
}

# on NAME COMMAND...: runs them there as root, and stops at the first that fails.
on() {
	local home=$WORK/hosts/$1
	PATH=$TESTS/lib/guide-bin:$PATH CONSUL_HTTP_ADDR=$(cat "$home/agent") PIDS=$CASE/pids HOST_HOME=$home \
		STRETCHER_STATE_DIR=$home/state STRETCHER_CACHE_DIR=$home/cache STRETCHER_INTERVAL=500ms \
		"${UNSHARE[@]}" bash -eo pipefail -c 'hostname "$0"
			mount --bind "$HOST_HOME/etc" /etc
			mount --bind "$HOST_HOME/srv" /srv
			cd "$HOST_HOME"
			for command; do eval "$command"; done' "$@"
}
