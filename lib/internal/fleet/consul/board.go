package consul

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/stretcher/stretcher/lib/internal/fleet"
)

func entryOf(pair *api.KVPair) fleet.Entry {
	return fleet.Entry{
		Key: pair.Key, Value: pair.Value, Created: pair.CreateIndex, Version: pair.ModifyIndex, Lease: pair.Session,
	}
}

// Get implements fleet.Board.
func (c *Client) Get(ctx context.Context, key string) (entry fleet.Entry, err error) {
	err = c.call(ctx, "read "+key, func(q *api.QueryOptions) error {
		pair, _, err := c.api.KV().Get(key, q)
		if pair != nil {
			entry = entryOf(pair)
		}
		return err
	})
	return entry, err
}

// List implements fleet.Board.
func (c *Client) List(ctx context.Context, prefix string) (entries []fleet.Entry, version uint64, err error) {
	err = c.call(ctx, "read "+prefix, func(q *api.QueryOptions) error {
		pairs, meta, err := c.api.KV().List(prefix, q)
		if err != nil {
			return explainList(err)
		}
		for _, pair := range pairs {
			entries = append(entries, entryOf(pair))
		}
		version = meta.LastIndex
		return nil
	})
	return entries, version, err
}

// Folders implements fleet.Board.
func (c *Client) Folders(ctx context.Context, prefix string) (names []string, err error) {
	err = c.call(ctx, "list "+prefix, func(q *api.QueryOptions) (err error) {
		names, _, err = c.api.KV().Keys(prefix, "/", q)
		return explainList(err)
	})
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, "/") }), err
}

var verbs = [...]api.KVOp{
	fleet.Set: api.KVSet, fleet.SetIf: api.KVCAS, fleet.DeleteIf: api.KVDeleteCAS,
	fleet.Lock: api.KVLock, fleet.Unlock: api.KVUnlock,
	fleet.CheckAbsent: api.KVCheckNotExists, fleet.CheckAt: api.KVCheckIndex, fleet.CheckLocked: api.KVCheckSession,
}

// Write implements fleet.Board.
func (c *Client) Write(ctx context.Context, purpose string, ops ...fleet.Op) error {
	var txn api.TxnOps
	for _, op := range ops {
		txn = append(txn, &api.TxnOp{KV: &api.KVTxnOp{
			Verb: verbs[op.Verb], Key: op.Key, Value: op.Value, Index: op.Version, Session: op.Lease, Flags: op.Flags,
		}})
	}
	return c.call(ctx, purpose, func(q *api.QueryOptions) error {
		ok, response, _, err := c.api.Txn().Txn(txn, q)
		if err != nil || ok {
			return err
		}
		return whyFailed(ops, response.Errors)
	})
}

// failedCondition matches what Consul says of an operation that another writer, or the end of a session, has spoiled.
var failedCondition = regexp.MustCompile(`index is stale|failed (?:index|session) check|(?:doesn't exist|exists)$|` +
	`lock is already held|lock isn't held|lock delay|(?:invalid|missing) session`)

// whyFailed gives Consul's reason for a transaction that it has rolled back. That is
// fleet.ErrConflict only if conditions alone have failed, since a refusal would be repeated.
func whyFailed(ops []fleet.Op, failures api.TxnErrors) error {
	err := errors.New("the transaction failed, and the agent gave no reason")
	for _, failure := range failures {
		if failure == nil || failure.OpIndex < 0 || failure.OpIndex >= len(ops) {
			continue
		}
		key := ops[failure.OpIndex].Key
		reason := strings.ReplaceAll(failure.What, strconv.Quote(key), "") // a key may hold any words
		switch {
		case strings.Contains(reason, saysDenied):
			return fmt.Errorf("%w on the key %s", fleet.ErrDenied, key)
		case !failedCondition.MatchString(reason):
			return fmt.Errorf("the write of the key %q was refused: %s", key, failure.What)
		}
		err = fmt.Errorf("%w: %s", fleet.ErrConflict, failure.What)
	}
	return err
}

// AwaitKey implements fleet.Board.
func (c *Client) AwaitKey(ctx context.Context, key string, version uint64) error {
	_, _, err := c.api.KV().Get(key, blocking(ctx, version))
	return err
}

// AwaitPrefix implements fleet.Board. It asks for the names only, which keeps the reply short.
func (c *Client) AwaitPrefix(ctx context.Context, prefix string, version uint64) error {
	_, _, err := c.api.KV().Keys(prefix, "/", blocking(ctx, version))
	return err
}

// NewLease implements fleet.Board. The session is tied to no health check,
// so a short lapse in gossip does not end it.
func (c *Client) NewLease(ctx context.Context, name string, ttl time.Duration) (lease string, err error) {
	session := &api.SessionEntry{
		Name: name, TTL: ttl.String(), Behavior: api.SessionBehaviorRelease,
		LockDelay: time.Millisecond, // zero would mean 15 s
	}
	err = c.call(ctx, "create a session", func(q *api.QueryOptions) (err error) {
		lease, _, err = c.api.Session().CreateNoChecks(session, writing(q))
		return err
	})
	return lease, err
}

// RenewLease implements fleet.Board.
func (c *Client) RenewLease(ctx context.Context, lease string) (alive bool, err error) {
	err = c.call(ctx, "renew the session", func(q *api.QueryOptions) error {
		session, _, err := c.api.Session().Renew(lease, writing(q))
		alive = session != nil
		return err
	})
	return alive, err
}

// EndLease implements fleet.Board.
func (c *Client) EndLease(ctx context.Context, lease string) error {
	return c.call(ctx, "end the session", func(q *api.QueryOptions) error {
		_, err := c.api.Session().Destroy(lease, writing(q))
		return err
	})
}
