// Package fleettest is a fleet.Cluster in memory, for tests that need faults or simulated
// time. The contract tests in package consul run on it and on a real agent alike.
package fleettest

import (
	"context"
	"sync"

	"github.com/stretcher/stretcher/lib/internal/fleet"
)

// World is the board and the registry that all clients share.
type World struct {
	mu      sync.Mutex
	version uint64        // grows with every change
	changed chan struct{} // closed, and made anew, at every change

	keys    map[string]key
	touched map[string]uint64 // the version of each key's last write or deletion
	leases  map[string]*lease

	nodes    map[string]*node
	registry uint64 // the version of the registry's last change
}

// New returns a world with no keys and no nodes.
func New() *World {
	return &World{
		version: 1, changed: make(chan struct{}),
		keys: map[string]key{}, touched: map[string]uint64{}, leases: map[string]*lease{}, nodes: map[string]*node{},
	}
}

// Version grows with every change to the board or the registry.
func (w *World) Version() uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.version
}

// Request is one call of a client, as a Network sees it.
type Request struct {
	Name  string // the method and what it is about
	Local bool   // the host's own agent answers it
	Reply bool   // it has taken effect, and its reply is on the way back
}

// Network is called before a request takes effect, and again after. It may block to
// delay the request or the reply, and returns an error to lose it.
type Network func(context.Context, Request) error

// Client is the fleet.Cluster of one node.
type Client struct {
	world   *World
	node    string
	network Network
}

var _ fleet.Cluster = (*Client)(nil)

// Client returns a node's way to the world. With a nil network, nothing is delayed or lost.
func (w *World) Client(node string, network Network) *Client {
	if network == nil {
		network = func(ctx context.Context, _ Request) error { return context.Cause(ctx) }
	}
	return &Client{world: w, node: node, network: network}
}

// do sends a request over the network, and applies it with the world locked.
func (c *Client) do(ctx context.Context, r Request, apply func(*World) error) error {
	if err := c.network(ctx, r); err != nil {
		return err
	}
	c.world.mu.Lock()
	err := apply(c.world)
	c.world.mu.Unlock()
	r.Reply = true
	if lost := c.network(ctx, r); lost != nil {
		return lost
	}
	return err
}

// await blocks until ready, which is called with the world locked, returns true.
func (c *Client) await(ctx context.Context, r Request, ready func(*World) bool) error {
	if err := c.network(ctx, r); err != nil {
		return err
	}
	for {
		c.world.mu.Lock()
		done, changed := ready(c.world), c.world.changed
		c.world.mu.Unlock()
		if done {
			r.Reply = true
			return c.network(ctx, r)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// advance starts a change. The waiters that it wakes see the change once the world is unlocked.
func (w *World) advance() uint64 {
	w.version++
	close(w.changed)
	w.changed = make(chan struct{})
	return w.version
}
