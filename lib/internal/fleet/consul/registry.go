package consul

import (
	"context"
	"net/http"

	"github.com/hashicorp/consul/api"

	"github.com/stretcher/stretcher/lib/internal/fleet"
)

// Instances implements fleet.Registry.
func (c *Client) Instances(ctx context.Context, p fleet.Population) (all []fleet.Instance, version uint64, err error) {
	if err := c.requireAllNodes(ctx); err != nil {
		return nil, 0, err
	}
	err = c.call(ctx, "read the health of "+p.String(), func(q *api.QueryOptions) error {
		entries, meta, err := c.api.Health().Service(p.Service, "", false, q)
		if err != nil {
			return err
		}
		if meta.ResultsFilteredByACLs {
			return fleet.ErrDenied
		}
		for _, entry := range entries {
			if entry != nil && entry.Node != nil && entry.Service != nil {
				all = append(all, instanceOf(entry))
			}
		}
		version = meta.LastIndex
		return nil
	})
	return all, version, err
}

// requireAllNodes refuses a token that may read only some nodes. Consul leaves the others out
// of a list, old versions without saying so, and a part of the fleet would pass for the whole.
// It does refuse to give one node's coordinates, even for a node that does not exist.
func (c *Client) requireAllNodes(ctx context.Context) error {
	if c.seesNodes.Load() {
		return nil
	}
	err := c.call(ctx, "read every node", func(q *api.QueryOptions) error {
		_, _, err := c.api.Coordinate().Node("-any-node-", q)
		reply := replyIn(err)
		if !reply.foreign && (reply.code == http.StatusNotFound || reply.code == http.StatusUnauthorized) {
			return nil // no such node, or coordinates are turned off
		}
		return err
	})
	c.seesNodes.Store(err == nil)
	return err
}

// AwaitInstances implements fleet.Registry.
func (c *Client) AwaitInstances(ctx context.Context, p fleet.Population, version uint64) error {
	q := blocking(ctx, version)
	q.Filter = `Node.Node == ""` // matches nothing, which keeps the reply short
	_, _, err := c.api.Health().Service(p.Service, "", false, q)
	return err
}

// Nodes implements fleet.Registry.
func (c *Client) Nodes(ctx context.Context) (names []string, err error) {
	err = c.call(ctx, "list the nodes", func(q *api.QueryOptions) error {
		nodes, _, err := c.api.Catalog().Nodes(q)
		for _, node := range nodes {
			names = append(names, node.Node)
		}
		return err
	})
	return names, err
}

// DeadNodes implements fleet.Registry.
func (c *Client) DeadNodes(ctx context.Context) (names []string, err error) {
	err = c.call(ctx, "list the dead nodes", func(q *api.QueryOptions) error {
		q.Filter = `CheckID == "` + gossipCheck + `"`
		checks, _, err := c.api.Health().State(api.HealthCritical, q)
		for _, check := range checks {
			names = append(names, check.Node)
		}
		return err
	})
	return names, err
}

// NodeChecks implements fleet.Registry.
func (c *Client) NodeChecks(ctx context.Context, node string) (checks []fleet.Check, err error) {
	err = c.call(ctx, "read the node's health", func(q *api.QueryOptions) error {
		listed, _, err := c.api.Health().Node(node, q)
		checks = checksOf(listed)
		return err
	})
	return checks, err
}
