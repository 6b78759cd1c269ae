package consul_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/consul"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func freePort(t *testing.T) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { _ = listener.Close() }()
	return listener.Addr().(*net.TCPAddr).Port
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// startAgent runs a real server: node a1, in zone a, with one passing instance of web.
func startAgent(t *testing.T) fleet.Cluster {
	if _, err := exec.LookPath("consul"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("consul is not on PATH; make test installs it")
	}
	port := freePort(t)
	agent := exec.Command("consul", "agent", "-dev", "-node=a1", "-node-meta=zone:a", "-bind=127.0.0.1",
		fmt.Sprint("-http-port=", port), fmt.Sprint("-serf-lan-port=", freePort(t)),
		fmt.Sprint("-server-port=", freePort(t)), "-serf-wan-port=-1", "-dns-port=-1", "-grpc-port=-1",
		"-hcl=disable_update_check=true", `-hcl=session_ttl_min="100ms"`,
		`-hcl=service{name="web",check{ttl="1h",status="passing"}}`)
	agent.Env = append(os.Environ(), "CHECKPOINT_DISABLE=1")
	must(t, agent.Start())
	t.Cleanup(func() {
		_ = agent.Process.Kill()
		_ = agent.Wait()
	})
	client, err := consul.ConnectTo(fmt.Sprint("127.0.0.1:", port), new(http.Client))
	must(t, err)
	eventually(t, "the instance", func() bool {
		instances, _, _ := client.Instances(t.Context(), web)
		return len(instances) == 1 && len(instances[0].Checks) == 2 && instances[0].NodeMeta["zone"] == "a"
	})
	return client
}
