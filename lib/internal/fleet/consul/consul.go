// Package consul is a fleet.Cluster on Consul: the key-value store is the board, a session
// is a lease, and the catalog is the registry. No other package imports Consul's client.
package consul

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/fleet"
)

// requestLimit bounds a request that does not block on purpose.
const requestLimit = 30 * time.Second

// Client talks to one Consul agent.
type Client struct {
	api       *api.Client
	seesNodes atomic.Bool // the token is known to read every node
}

// Connect takes the address, the token and TLS from Consul's own variables. It sends nothing yet.
func Connect() (*Client, error) { return connect(api.DefaultConfig()) }

// ConnectTo is Connect for the agent at an address, through an HTTP client.
func ConnectTo(address string, client *http.Client) (*Client, error) {
	return connect(&api.Config{Address: address, HttpClient: client})
}

func connect(config *api.Config) (*Client, error) {
	client, err := api.NewClient(config)
	if err != nil {
		return nil, fmt.Errorf("set up the Consul client: %w", err)
	}
	return &Client{api: client}, nil
}

// call runs one request under the time limit, and says what it was for if it fails.
func call(ctx context.Context, purpose string, request func(*api.QueryOptions) error) error {
	limited, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	// A server that has just been elected answers default reads before it has applied its log.
	err := request((&api.QueryOptions{RequireConsistent: true}).WithContext(limited))
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return fmt.Errorf("%s in Consul: %w", purpose, explain(err))
}

// writing returns the options for a write that has the same time limit as q.
func writing(q *api.QueryOptions) *api.WriteOptions {
	return new(api.WriteOptions).WithContext(q.Context())
}

// blocking returns the options for a request that waits for a change after a version, until ctx ends.
func blocking(ctx context.Context, version uint64) *api.QueryOptions {
	q := &api.QueryOptions{WaitIndex: version}
	if deadline, ok := ctx.Deadline(); ok {
		q.WaitTime = time.Until(deadline)
	}
	return q.WithContext(ctx)
}

// explain drops the wrapping of Consul's client, and adds the remedy.
func explain(err error) error {
	const setToken = "set CONSUL_HTTP_TOKEN to a token with the policy in docs/publishing.md"
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return hint.With(failure.Err, "%s", connectionRemedy(failure))
	}
	status, answered := errors.AsType[api.StatusError](err)
	switch {
	case errors.Is(err, fleet.ErrDenied):
		return hint.With(err, setToken)
	case strings.Contains(err.Error(), "ACL not found"):
		return hint.With(fmt.Errorf("%w: the token is unknown", fleet.ErrDenied), setToken)
	case status.Code == http.StatusForbidden, strings.Contains(err.Error(), "Permission denied"):
		return hint.With(fleet.ErrDenied, setToken)
	case answered:
		return errors.New(cmp.Or(strings.Join(strings.Fields(status.Body), " "), http.StatusText(status.Code)))
	}
	return err
}

func connectionRemedy(err error) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case untrusted:
		return "set CONSUL_CACERT to the agent's authority, and CONSUL_TLS_SERVER_NAME to a name in its certificate"
	case strings.Contains(err.Error(), "remote error: tls"):
		return "set CONSUL_CLIENT_CERT and CONSUL_CLIENT_KEY to a certificate that the agent accepts"
	default:
		return "is the Consul agent running, and is CONSUL_HTTP_ADDR right?"
	}
}
