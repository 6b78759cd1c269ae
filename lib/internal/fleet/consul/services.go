package consul

import (
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/consul/api"
)

// Services returns the names of the services that the token may read, sorted.
func (c *Client) Services(ctx context.Context) (names []string, err error) {
	err = c.call(ctx, "list the services", func(q *api.QueryOptions) error {
		tags, _, err := c.api.Catalog().Services(q)
		names = slices.Sorted(maps.Keys(tags))
		return err
	})
	return names, err
}
