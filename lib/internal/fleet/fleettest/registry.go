package fleettest

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet"
)

// CheckInterval is the interval that a node's agent gives for its check, and also the check's timeout.
const CheckInterval = time.Second

// Node is the state of one machine. It has at most one instance, whose ID is the service's name.
type Node struct {
	Zone    string
	Service string // "" if it has no instance
	Passing bool   // the instance's one check
	Drain   string // the reason of its maintenance mode, or ""
	// Cut says that the other agents cannot reach the node. The registry
	// then lists it as dead, and hears of no other change until it is back.
	Cut bool
}

type node struct{ local, listed Node }

// Edit changes a node, and adds it if it is new.
func (w *World) Edit(name string, change func(*Node)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.edit(name, change)
}

func (w *World) edit(name string, change func(*Node)) {
	n, known := w.nodes[name]
	if !known {
		n = new(node)
		w.nodes[name] = n
	}
	before := n.listed
	change(&n.local)
	if n.local.Cut {
		n.listed.Cut = true
	} else {
		n.listed = n.local
	}
	if n.listed != before || !known {
		w.registry = w.advance()
	}
}

// Node returns a node's state as its own agent knows it.
func (w *World) Node(name string) Node {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.node(name).local
}

// Remove takes a node out of the registry, which ends its leases.
func (w *World) Remove(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.nodes, name)
	w.endLeases(name)
	w.registry = w.advance()
}

func (w *World) node(name string) node {
	if n := w.nodes[name]; n != nil {
		return *n
	}
	return node{}
}

func (n Node) checks() []fleet.Check {
	var checks []fleet.Check
	if n.Service != "" {
		probe := fleet.Check{ID: "service:" + n.Service, Instance: n.Service, Status: "critical"}
		probe.Interval, probe.Timeout = CheckInterval, CheckInterval
		if n.Passing {
			probe.Status = fleet.Passing
		}
		checks = append(checks, probe)
	}
	if n.Service != "" && n.Drain != "" {
		checks = append(checks, fleet.Check{
			ID: "maintenance", Instance: n.Service, Kind: fleet.Maintenance, Status: "critical", Notes: n.Drain,
		})
	}
	if n.Cut {
		checks = append(checks, fleet.Check{ID: "gossip", Kind: fleet.Reachable, Status: "critical"})
	}
	return checks
}

// Instances implements fleet.Registry.
func (c *Client) Instances(ctx context.Context, p fleet.Population) (all []fleet.Instance, version uint64, err error) {
	err = c.do(ctx, Request{Name: "instances"}, func(w *World) error {
		for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
			if n := w.nodes[name].listed; n.Service == p.Service {
				all = append(all, fleet.Instance{
					ID: n.Service, Service: n.Service, Checks: n.checks(),
					Node: name, NodeMeta: map[string]string{"zone": n.Zone},
				})
			}
		}
		version = w.version
		return nil
	})
	return all, version, err
}

// AwaitInstances implements fleet.Registry.
func (c *Client) AwaitInstances(ctx context.Context, _ fleet.Population, version uint64) error {
	return c.await(ctx, Request{Name: "await instances"}, func(w *World) bool { return w.registry > version })
}

// Nodes implements fleet.Registry.
func (c *Client) Nodes(ctx context.Context) (names []string, err error) {
	err = c.do(ctx, Request{Name: "nodes"}, func(w *World) error {
		names = slices.Sorted(maps.Keys(w.nodes))
		return nil
	})
	return names, err
}

// DeadNodes implements fleet.Registry.
func (c *Client) DeadNodes(ctx context.Context) (names []string, err error) {
	err = c.do(ctx, Request{Name: "dead nodes"}, func(w *World) error {
		names = slices.Sorted(maps.Keys(w.nodes))
		names = slices.DeleteFunc(names, func(name string) bool { return !w.nodes[name].listed.Cut })
		return nil
	})
	return names, err
}

// NodeChecks implements fleet.Registry.
func (c *Client) NodeChecks(ctx context.Context, name string) (checks []fleet.Check, err error) {
	err = c.do(ctx, Request{Name: "node checks"}, func(w *World) error {
		checks = w.node(name).listed.checks()
		return nil
	})
	return checks, err
}

// NodeName implements fleet.Agent.
func (c *Client) NodeName(ctx context.Context) (string, error) {
	return c.node, c.do(ctx, Request{Name: "node name", Local: true}, func(*World) error { return nil })
}

// LocalInstances implements fleet.Agent.
func (c *Client) LocalInstances(ctx context.Context, p fleet.Population) (ids []string, err error) {
	err = c.do(ctx, Request{Name: "local instances", Local: true}, func(w *World) error {
		if service := w.node(c.node).local.Service; p.Includes(service, nil) {
			ids = []string{service}
		}
		return nil
	})
	return ids, err
}

// LocalChecks implements fleet.Agent.
func (c *Client) LocalChecks(ctx context.Context) (checks []fleet.Check, err error) {
	err = c.do(ctx, Request{Name: "local checks", Local: true}, func(w *World) error {
		n := w.node(c.node).local
		n.Cut = false // an agent does not check itself
		checks = n.checks()
		return nil
	})
	return checks, err
}

// FollowChecks implements fleet.Agent, as an agent whose log may not be read.
func (c *Client) FollowChecks(context.Context, func(), func(string, bool)) {}

// Drain implements fleet.Agent.
func (c *Client) Drain(ctx context.Context, _, reason string) error {
	return c.do(ctx, Request{Name: "drain", Local: true}, func(w *World) error {
		w.edit(c.node, func(n *Node) { n.Drain = reason })
		return nil
	})
}

// Undrain implements fleet.Agent.
func (c *Client) Undrain(ctx context.Context, _ string) error {
	return c.do(ctx, Request{Name: "undrain", Local: true}, func(w *World) error {
		w.edit(c.node, func(n *Node) { n.Drain = "" })
		return nil
	})
}
