// Package consul is a fleet.Cluster on Consul: the key-value store is the board, a session
// is a lease, and the catalog is the registry. No other package imports Consul's client.
package consul

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hashicorp/consul/api"
)

// requestLimit bounds a request that does not block on purpose.
const requestLimit = 30 * time.Second

// Client talks to one Consul agent.
type Client struct {
	api       *api.Client
	hasToken  bool
	seesNodes atomic.Bool // the token is known to read every node
}

// Connect takes the address, the token and TLS from Consul's own variables. It sends nothing yet.
func Connect() (*Client, error) { return connect(api.DefaultConfig()) }

// ConnectTo is Connect for the agent at an address, through an HTTP client.
func ConnectTo(address string, client *http.Client) (*Client, error) {
	own := *client // connect changes its transport
	return connect(&api.Config{Address: address, HttpClient: &own})
}

func connect(config *api.Config) (*Client, error) {
	client, err := api.NewClient(config)
	if err != nil {
		return nil, fmt.Errorf("set up the Consul client: %w", err)
	}
	// NewClient has filled in config, and shares its HTTP client.
	config.HttpClient.Transport = screen{cmp.Or(config.HttpClient.Transport, http.DefaultTransport)}
	return &Client{api: client, hasToken: config.Token != ""}, nil
}

// call runs one request under the time limit, and says what it was for if it fails.
func (c *Client) call(ctx context.Context, purpose string, request func(*api.QueryOptions) error) error {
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
	return fmt.Errorf("%s in Consul: %w", purpose, c.explain(err))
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
