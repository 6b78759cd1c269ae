// Package fleet keeps what the hosts of an app share in Consul's key-value store:
//
//	stretcher/v1/APP/control/announcement   the release that all should have
//	stretcher/v1/APP/control/leader         locked by the waiter that grants slots
//	stretcher/v1/APP/hosts/NODE             each host's report
//	stretcher/v1/APP/completed              the releases that reached every host
package fleet

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/pause"
)

const (
	announcementKey = "control/announcement"
	leaderKey       = "control/leader"
	completedKey    = "completed"

	// RequestLimit bounds a request that does not block on purpose.
	RequestLimit = 30 * time.Second
)

// App is one app's keys.
type App struct {
	Consul *api.Client
	Name   string

	seesNodes *atomic.Bool // the token is known to read every node
}

// Connect uses Consul's own variables for the address, the token and TLS. It sends nothing yet.
func Connect(name string) (App, error) {
	client, err := api.NewClient(api.DefaultConfig())
	if err != nil {
		return App{}, fmt.Errorf("set up the Consul client: %w", err)
	}
	return App{Consul: client, Name: name, seesNodes: new(atomic.Bool)}, nil
}

func (a App) key(name string) string { return "stretcher/v1/" + a.Name + "/" + name }

// Call runs one request under the time limit, and says what it was for if it fails.
func Call(ctx context.Context, action string, request func(*api.QueryOptions, *api.WriteOptions) error) error {
	limited, cancel := context.WithTimeout(ctx, RequestLimit)
	defer cancel()
	// A server that has just been elected answers default reads before it has replayed its log.
	err := request((&api.QueryOptions{RequireConsistent: true}).WithContext(limited), new(api.WriteOptions).WithContext(limited))
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return fmt.Errorf("%s in Consul: %w", action, explain(err))
}

// explain drops the wrapping of Consul's client, and adds the remedy.
func explain(err error) error {
	const setToken = "set CONSUL_HTTP_TOKEN to a token with the policy in docs/publishing.md"
	if failure, ok := errors.AsType[*url.Error](err); ok {
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			return hint.With(failure.Err, "set CONSUL_CACERT to the agent's authority, and CONSUL_TLS_SERVER_NAME to a name in its certificate")
		} else if strings.Contains(err.Error(), "remote error: tls") {
			return hint.With(failure.Err, "set CONSUL_CLIENT_CERT and CONSUL_CLIENT_KEY to a certificate that the agent accepts")
		}
		return hint.With(failure.Err, "is the Consul agent running, and is CONSUL_HTTP_ADDR right?")
	}
	switch status, answered := errors.AsType[api.StatusError](err); {
	case errors.Is(err, ErrDenied):
		return hint.With(err, setToken)
	case strings.Contains(err.Error(), "ACL not found"):
		return hint.With(fmt.Errorf("%w: the token is unknown", ErrDenied), setToken)
	case status.Code == http.StatusForbidden, strings.Contains(err.Error(), "Permission denied"):
		return hint.With(ErrDenied, setToken)
	case answered:
		return errors.New(cmp.Or(strings.Join(strings.Fields(status.Body), " "), http.StatusText(status.Code)))
	}
	return err
}

// ErrDenied reports a request that the token does not allow.
var ErrDenied = errors.New("permission denied")

// errRace reports a check-and-set that another writer has won.
var errRace = errors.New("changed by someone else meanwhile")

// transact applies all operations or none.
func (a App) transact(ctx context.Context, action string, ops ...*api.KVTxnOp) error {
	return Call(ctx, action, func(q *api.QueryOptions, _ *api.WriteOptions) error {
		var txn api.TxnOps
		for _, op := range ops {
			txn = append(txn, &api.TxnOp{KV: op})
		}
		ok, response, _, err := a.Consul.Txn().Txn(txn, q)
		if err != nil || ok {
			return err
		}
		for _, failure := range response.Errors {
			if strings.Contains(failure.What, "Permission denied") {
				return fmt.Errorf("%w on the key %s", ErrDenied, ops[min(failure.OpIndex, len(ops)-1)].Key)
			}
		}
		return errRace
	})
}

type document interface {
	Announcement | Report | completed
}

func encode[T document](doc T) []byte {
	data, _ := json.Marshal(doc) // plain fields only
	return data
}

func decode[T document](pair *api.KVPair) (doc T, err error) {
	if err := json.Unmarshal(pair.Value, &doc); err != nil {
		return doc, hint.With(fmt.Errorf("read the Consul key %s: %w", pair.Key, err), "delete it with consul kv delete")
	}
	return doc, nil
}

// get returns nil for a key that is not set.
func (a App) get(ctx context.Context, key string) (pair *api.KVPair, err error) {
	err = Call(ctx, "read "+key, func(q *api.QueryOptions, _ *api.WriteOptions) error {
		pair, _, err = a.Consul.KV().Get(key, q)
		return err
	})
	return pair, err
}

func (a App) list(ctx context.Context, prefix string) (pairs api.KVPairs, index uint64, err error) {
	err = Call(ctx, "read "+prefix, func(q *api.QueryOptions, _ *api.WriteOptions) error {
		var meta *api.QueryMeta
		if pairs, meta, err = a.Consul.KV().List(prefix, q); err == nil {
			index = meta.LastIndex
		}
		return err
	})
	return pairs, index, err
}

// Persist repeats try until it succeeds, is denied, or has failed for as long as patience.
func Persist(ctx context.Context, patience time.Duration, try func() error) error {
	start := time.Now()
	for wait := 50 * time.Millisecond; ; wait = min(2*wait, 2*time.Second) {
		err := try()
		if err == nil || errors.Is(err, ErrDenied) || time.Since(start) >= patience {
			return err
		}
		if stopped := pause.For(ctx, wait); stopped != nil {
			return stopped
		}
	}
}
