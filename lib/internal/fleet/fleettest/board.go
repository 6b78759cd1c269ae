package fleettest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet"
)

type key struct {
	fleet.Entry
	flags uint64
}

type lease struct {
	node   string
	life   time.Duration
	expiry *time.Timer
}

// Flags returns the number that was stored beside a key's value.
func (w *World) Flags(name string) uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.keys[name].flags
}

// Get implements fleet.Board.
func (c *Client) Get(ctx context.Context, name string) (entry fleet.Entry, err error) {
	err = c.do(ctx, Request{Name: "get " + name}, func(w *World) error {
		entry = w.keys[name].Entry
		return nil
	})
	if err != nil {
		return fleet.Entry{}, err
	}
	return entry, nil
}

// List implements fleet.Board.
func (c *Client) List(ctx context.Context, prefix string) (entries []fleet.Entry, version uint64, err error) {
	err = c.do(ctx, Request{Name: "list " + prefix}, func(w *World) error {
		for _, name := range slices.Sorted(maps.Keys(w.keys)) {
			if strings.HasPrefix(name, prefix) {
				entries = append(entries, w.keys[name].Entry)
			}
		}
		version = w.version
		return nil
	})
	return entries, version, err
}

// Folders implements fleet.Board.
func (c *Client) Folders(ctx context.Context, prefix string) ([]string, error) {
	entries, _, err := c.List(ctx, prefix)
	var names []string
	for _, entry := range entries {
		if name, _, deeper := strings.Cut(strings.TrimPrefix(entry.Key, prefix), "/"); deeper {
			names = append(names, prefix+name+"/")
		}
	}
	return slices.Compact(names), err
}

// Write implements fleet.Board.
func (c *Client) Write(ctx context.Context, purpose string, ops ...fleet.Op) error {
	if len(ops) > fleet.MaxOps {
		return fmt.Errorf("%s: %d operations are too many", purpose, len(ops))
	}
	return c.do(ctx, Request{Name: purpose}, func(w *World) error {
		keys := maps.Clone(w.keys)
		for _, op := range ops {
			if !w.allows(op, keys[op.Key].Entry) {
				return fmt.Errorf("%s: %w", purpose, fleet.ErrConflict)
			}
			apply(keys, op, w.version+1)
		}
		version := w.advance()
		for _, op := range ops {
			if keys[op.Key].Version != w.keys[op.Key].Version {
				w.touched[op.Key] = version
			}
		}
		w.keys = keys
		return nil
	})
}

func (w *World) allows(op fleet.Op, now fleet.Entry) bool {
	switch op.Verb {
	case fleet.SetIf:
		return now.Version == op.Version
	case fleet.DeleteIf:
		return now.Version == op.Version || now.Version == 0
	case fleet.CheckAt:
		return now.Version == op.Version && now.Version != 0
	case fleet.CheckAbsent:
		return now.Version == 0
	case fleet.Lock:
		return w.leases[op.Lease] != nil && (now.Lease == "" || now.Lease == op.Lease)
	case fleet.Unlock, fleet.CheckLocked:
		return now.Lease == op.Lease && op.Lease != ""
	default:
		return true
	}
}

// apply follows Consul in that a write which changes nothing leaves the version as it is.
func apply(keys map[string]key, op fleet.Op, version uint64) {
	old := keys[op.Key]
	next := key{fleet.Entry{Key: op.Key, Value: op.Value, Created: old.Created, Lease: old.Lease}, op.Flags}
	switch op.Verb {
	case fleet.CheckAbsent, fleet.CheckAt, fleet.CheckLocked:
		return
	case fleet.DeleteIf:
		delete(keys, op.Key)
		return
	case fleet.Lock:
		next.Lease = op.Lease
	case fleet.Unlock:
		next.Lease = ""
	}
	if old.Version == 0 {
		next.Created = version
	} else if slices.Equal(old.Value, next.Value) && old.flags == next.flags && old.Lease == next.Lease {
		return
	}
	next.Version = version
	keys[op.Key] = next
}

// AwaitKey implements fleet.Board.
func (c *Client) AwaitKey(ctx context.Context, name string, version uint64) error {
	return c.await(ctx, Request{Name: "await " + name}, func(w *World) bool { return w.touched[name] > version })
}

// AwaitPrefix implements fleet.Board.
func (c *Client) AwaitPrefix(ctx context.Context, prefix string, version uint64) error {
	return c.await(ctx, Request{Name: "await " + prefix}, func(w *World) bool {
		for name, touched := range w.touched {
			if touched > version && strings.HasPrefix(name, prefix) {
				return true
			}
		}
		return false
	})
}

// NewLease implements fleet.Board. As on Consul, the lease lasts twice its TTL.
func (c *Client) NewLease(ctx context.Context, _ string, ttl time.Duration) (id string, err error) {
	err = c.do(ctx, Request{Name: "new lease"}, func(w *World) error {
		if w.nodes[c.node] == nil {
			return fmt.Errorf("create a lease: %s is not registered", c.node)
		}
		name := fmt.Sprint("lease-", w.advance())
		w.leases[name] = &lease{c.node, 2 * ttl, time.AfterFunc(2*ttl, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.endLease(name)
		})}
		id = name
		return nil
	})
	if err != nil {
		return "", err
	}
	return id, nil
}

// RenewLease implements fleet.Board.
func (c *Client) RenewLease(ctx context.Context, id string) (alive bool, err error) {
	err = c.do(ctx, Request{Name: "renew lease"}, func(w *World) error {
		if l := w.leases[id]; l != nil {
			l.expiry.Reset(l.life)
			alive = true
		}
		return nil
	})
	return alive, err
}

// EndLease implements fleet.Board.
func (c *Client) EndLease(ctx context.Context, id string) error {
	return c.do(ctx, Request{Name: "end lease"}, func(w *World) error {
		w.endLease(id)
		return nil
	})
}

// EndLeases ends all leases of a node at once, as an operator or a server can.
func (w *World) EndLeases(node string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.endLeases(node)
}

func (w *World) endLeases(node string) {
	for _, id := range slices.Sorted(maps.Keys(w.leases)) {
		if w.leases[id].node == node {
			w.endLease(id)
		}
	}
}

func (w *World) endLease(id string) {
	l := w.leases[id]
	if l == nil {
		return
	}
	l.expiry.Stop()
	delete(w.leases, id)
	version := w.advance()
	for name, k := range w.keys {
		if k.Lease == id {
			k.Lease, k.Version = "", version
			w.keys[name], w.touched[name] = k, version
		}
	}
}
