package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// agentConfig makes gossip notice a dead host within a few seconds.
const agentConfig = `
disable_update_check = true
disable_host_node_id = true
disable_coordinates = true
session_ttl_min = "1s"
ports { dns = -1, serf_wan = -1 }
performance { raft_multiplier = 1 }
gossip_lan { probe_interval = "600ms", probe_timeout = "400ms", suspicion_mult = 4 }
`

const serviceConfig = `service { name = "web", check { http = "http://%s/", interval = "1s" } }`

// host is one machine: a Consul agent and, except on the server, an app and a deployer.
// The deployer is the key watch, with the stretcher that it runs.
type host struct {
	world           *world
	name, address   string
	sessionTTL      time.Duration
	agent, deployer *process
}

// process leads a process group of its own. Hooks are not in it, since each has its own session.
type process struct{ cmd *exec.Cmd }

func (p *process) signal(s syscall.Signal) { _ = syscall.Kill(-p.cmd.Process.Pid, s) }

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	_ = p.cmd.Wait()
}

func (h *host) spawn(logName string, env []string, args ...string) *process {
	w := h.world
	w.must(os.MkdirAll(w.path(h.name), 0o755))
	log, err := os.OpenFile(w.path(h.name, logName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	w.must(err)
	cmd := exec.Command("consul", args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = w.path(h.name), append(os.Environ(), env...), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	w.must(cmd.Start())
	w.must(log.Close())
	return &process{cmd}
}

func (h *host) startAgent() {
	args := []string{
		"agent", "-node", h.name, "-data-dir", "consul", "-bind", h.address, "-client", h.address, "-hcl", agentConfig,
	}
	if h == h.world.server {
		args = append(args, "-server", "-bootstrap-expect", "1")
	} else {
		args = append(args, "-retry-join", h.world.server.address, "-retry-interval", "500ms",
			"-node-meta", "zone:"+zoneOf(h.name), "-hcl", fmt.Sprintf(serviceConfig, h.appAddress()))
	}
	h.agent = h.spawn("consul.log", nil, args...)
}

func (h *host) startDeployer() {
	h.world.await("the agent of "+h.name+" answers", func() bool { return h.ask("GET", "agent/self", nil) == nil })
	dir := h.world.path(h.name)
	env := []string{
		"HOST=" + h.name, "HOST_DIR=" + dir, "CONSUL_HTTP_ADDR=" + h.apiAddress(),
		"STRETCHER_STATE_DIR=" + dir + "/state", "STRETCHER_CACHE_DIR=" + dir + "/cache",
		"STRETCHER_SESSION_TTL=" + h.sessionTTL.String(),
	}
	h.deployer = h.spawn("deploy.log", env, "watch", "-type", "key", "-key", "deploy/web", "-shell=false", "stretcher")
}

// isDeploying reports whether the watch has a handler running.
func (h *host) isDeploying() bool {
	entries, err := os.ReadDir("/proc")
	h.world.must(err)
	for _, e := range entries {
		stat, _ := os.ReadFile("/proc/" + e.Name() + "/stat")
		_, rest, found := strings.Cut(string(stat), "(stretcher) ")
		if found && strings.Fields(rest)[1] == fmt.Sprint(h.deployer.cmd.Process.Pid) {
			return true
		}
	}
	return false
}

// inDest returns the name of the release whose files are live, or "".
func (h *host) inDest() string {
	version, _ := os.ReadFile(h.world.path(h.name, "dest", "current", "version"))
	return string(version)
}

func (h *host) apiAddress() string { return h.address + ":8500" }
func (h *host) appAddress() string { return h.address + ":8080" }

func zoneOf(host string) string { return host[:1] }
