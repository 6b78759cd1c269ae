package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// cluster is Consul agents on loopback.
type cluster struct {
	*bench
	agents []*exec.Cmd
	next   int // the last port given out
}

// port returns a free port below the ephemeral range, so that no outgoing connection takes it before it is used.
func (c *cluster) port() string {
	for {
		c.next++
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", c.next)); err == nil {
			check(l.Close())
			return strconv.Itoa(c.next)
		}
	}
}

// agent starts a Consul agent, and returns its HTTP address.
func (c *cluster) agent(name string, args ...string) string {
	port := c.port()
	cmd := exec.Command("consul", append([]string{
		"agent", "-node=" + name, "-data-dir=" + filepath.Join(c.work, "consul-"+name),
		"-bind=127.0.0.1", "-advertise=127.0.0.1",
		"-client=127.0.0.1", "-http-port=" + port, "-serf-wan-port=-1", "-dns-port=-1",
		"-hcl=disable_update_check=true", "-hcl=disable_host_node_id=true",
	}, args...)...)
	cmd.Env = append(os.Environ(), "CHECKPOINT_DISABLE=1")
	check(cmd.Start())
	c.agents = append(c.agents, cmd)
	return "127.0.0.1:" + port
}

func (c *cluster) stop(from int) {
	for _, cmd := range c.agents[from:] {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	c.agents = c.agents[:from]
}

func (c *cluster) await(condition string) {
	c.shell(`for i in $(seq 600); do if (%s) >/dev/null 2>&1; then exit; fi; sleep 0.2; done; exit 1`, condition)
}

func (b *bench) rollout() {
	const hosts = 30
	c := &cluster{bench: b, next: 31000}
	defer c.stop(0)
	gossip := c.port()
	server := c.agent("s1", "-server", "-bootstrap-expect=1", "-serf-lan-port="+gossip, "-server-port="+c.port(),
		"-hcl=performance{raft_multiplier=1}",
		"-hcl=limits{http_max_conns_per_client=10000}") // the simulated hosts share one address
	c.await("curl -fs http://" + server + "/v1/status/leader | grep 127")

	script := ""
	for i := range hosts {
		agent := c.agent(fmt.Sprint("h", i), "-serf-lan-port="+c.port(), "-retry-join=127.0.0.1:"+gossip,
			"-retry-interval=1s", fmt.Sprint("-node-meta=zone:z", i%3), `-hcl=service{name="web"}`)
		script += fmt.Sprintf("CONSUL_HTTP_ADDR=%s STRETCHER_STATE_DIR=state%d stretcher <key.json &\n", agent, i)
	}
	c.await(fmt.Sprintf("[ $(curl -fs 'http://%s/v1/health/service/web?passing' | "+
		"jq 'map(.Node.Meta.zone // empty) | length') = %d ]", server, hosts))
	const manifest = "app: web\nrollout: {}\n" +
		"commands: {pre: ['date +%s.%N >>turns'], post: ['sleep 0.2; date +%s.%N >>turns']}\n"
	check(os.WriteFile(filepath.Join(b.work, "rollout.yml"), []byte(manifest), 0o644))
	b.shell(`export CONSUL_HTTP_ADDR=%s; echo "file://$PWD/rollout.yml" | st-push --key deploy/web >record
		curl -fs "http://$CONSUL_HTTP_ADDR/v1/kv/deploy/web" >key.json
		%s wait; st-status --wait --timeout 1 <record`, server, script)

	// A gap runs from the end of one host's post to the start of the next one's pre. The slot is free for part of it.
	var gaps []float64
	turns := strings.Fields(b.shell("cat turns"))
	for i := 2; i < len(turns); i += 2 {
		gaps = append(gaps, must(strconv.ParseFloat(turns[i], 64))-must(strconv.ParseFloat(turns[i-1], 64)))
	}
	header("Rollout", "Measured", "Target")
	row("30 real agents, one at a time: from one host's `post` to the next one's `pre`",
		fmt.Sprintf("%.3f s at the median, %.3f s at most", median(gaps), slices.Max(gaps)),
		b.target(median(gaps) <= 1, "hand-over of a slot", "1 s"))

	c.stop(1)
	simulation := exec.Command("go", "test", "-run=^$", "-bench=ThousandHosts", "-benchtime=1x",
		"./lib/internal/fleet/...")
	simulation.Env = append(os.Environ(), "BENCH_CONSUL_ADDR="+server)
	out, err := simulation.CombinedOutput()
	if err != nil {
		panic(fmt.Errorf("%w\n%s", err, out))
	}
	metric := func(unit string) float64 {
		return must(strconv.ParseFloat(string(regexp.MustCompile(`([\d.]+) ` + unit).FindSubmatch(out)[1]), 64))
	}
	row("1,000 simulated hosts at 10%: requests a host",
		fmt.Sprintf("%.0f, in %.0f s", metric("requests/host"), metric("ns/op")/1e9), "aim: 100")
	row("1,000 simulated hosts at 10%: most at once", fmt.Sprintf("%.0f", metric("at-once")), "at most 100")
	row("1,000 simulated hosts at 10%: largest value",
		fmt.Sprintf("%.0f bytes", metric("largest-value")), "under 512 KiB")
}
