package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
)

// isolated returns a command that runs in a new network and a new PID namespace. It can reach and signal
// only what it starts, and all that ends with it. The shell is process 1, and reaps the orphans.
func isolated(command ...string) *exec.Cmd {
	args := []string{"--net", "--pid", "--fork", "--kill-child", "--mount-proc"}
	if os.Getuid() != 0 {
		args = append(args, "--map-root-user")
	}
	args = append(args, "bash", "-c", `"$@"; exit`, "init")
	return exec.Command("unshare", append(args, command...)...)
}

// openNetwork brings up loopback. It refuses a network that is in use, so no rule can reach a real one.
func openNetwork() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 {
			return errors.New("this is not a new network namespace: " + i.Name + " is up")
		}
	}
	return runTool("ip", "link", "set", "lo", "up")
}

// cutOff drops all of Consul's RPC and gossip from and to an address, or none if the address is empty.
// The agent's HTTP API stays open to its own host. Gossip over TCP always comes from 127.0.0.1, whichever
// agent sends it, so that is dropped for all. The other agents still have UDP.
func cutOff(address string) error {
	rules := []string{
		"add table ip chaos",
		"add chain ip chaos input { type filter hook input priority 0; }",
		"flush chain ip chaos input",
	}
	if address != "" {
		const drop = "add rule ip chaos input ip %s %s th %s { 8300, 8301 } drop"
		for _, end := range []string{"saddr", "daddr"} {
			rules = append(rules, fmt.Sprintf(drop, end, address, "sport"), fmt.Sprintf(drop, end, address, "dport"))
		}
		rules = append(rules, "add rule ip chaos input ip saddr 127.0.0.1 tcp dport 8301 drop")
	}
	return runTool("nft", strings.Join(rules, "; "))
}

func runTool(name string, args ...string) error {
	if out, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, out)
	}
	return nil
}
