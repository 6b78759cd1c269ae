package consul

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/stretcher/stretcher/lib/internal/fleet"
)

// NodeName implements fleet.Agent.
func (c *Client) NodeName(ctx context.Context) (string, error) {
	var self struct{ Config struct{ NodeName string } }
	err := c.call(ctx, "read the node's name", func(q *api.QueryOptions) error {
		_, err := c.api.Raw().Query("/v1/agent/self", &self, q)
		if err == nil && self.Config.NodeName == "" {
			return errors.New("the agent gave none")
		}
		return err
	})
	return self.Config.NodeName, err
}

// LocalInstances implements fleet.Agent.
func (c *Client) LocalInstances(ctx context.Context, p fleet.Population) (ids []string, err error) {
	err = c.call(ctx, "read the local instances of "+p.Service, func(q *api.QueryOptions) error {
		if err := c.requireService(p.Service, q); err != nil {
			return err
		}
		services, err := c.api.Agent().ServicesWithFilterOpts("", q)
		for id, s := range services {
			if s != nil && p.Includes(s.Service, s.Tags) {
				ids = append(ids, id)
			}
		}
		return err
	})
	slices.Sort(ids)
	return ids, err
}

// requireService asks the one endpoint that refuses a token which may not read the service.
// The others answer with an empty list, and every host would take itself for a new one.
func (c *Client) requireService(service string, q *api.QueryOptions) error {
	_, _, err := c.api.Agent().AgentHealthServiceByNameOpts(service, q)
	return err
}

// localCheck is a check as the agent lists it. Old agents give no Interval or Timeout.
type localCheck struct {
	CheckID, ServiceID, Type, Status, Notes string
	Interval, Timeout                       string
}

// timeout is how long one run of the check may take, or zero if nothing limits that.
// The agent gives an empty Timeout for a check that has the default of its type.
func (l localCheck) timeout() time.Duration {
	given, _ := time.ParseDuration(l.Timeout)
	switch l.Type {
	case "ttl", "alias": // the agent runs nothing, and does not tell the TTL
		return 0
	case "docker": // the agent ignores its timeout
		return 0
	case "http", "tcp", "grpc", "h2ping":
		return cmp.Or(max(given, 0), 10*time.Second)
	default: // script, udp and os_service have the longest default, which also serves for an unknown type
		return cmp.Or(max(given, 0), 30*time.Second)
	}
}

// LocalChecks implements fleet.Agent.
func (c *Client) LocalChecks(ctx context.Context) (checks []fleet.Check, err error) {
	var byID map[string]localCheck
	err = c.call(ctx, "read the local checks", func(q *api.QueryOptions) error {
		_, err := c.api.Raw().Query("/v1/agent/checks", &byID, q)
		return err
	})
	for _, l := range byID {
		check := fleet.Check{
			ID: l.CheckID, Instance: l.ServiceID, Kind: kindOf(l.CheckID, l.Type), Status: l.Status, Notes: l.Notes,
		}
		check.Interval, _ = time.ParseDuration(l.Interval)
		check.Timeout = l.timeout()
		checks = append(checks, check)
	}
	return checks, err
}

// checkRan matches what the agent logs for each run of a check, even if a threshold keeps the status as it was.
var checkRan = regexp.MustCompile(
	`(?:Check (?:status updated|is now|socket connection failed|missed TTL|failed but|passed but)|` +
		`Timed out running check)[^:]*: check="?([^"]+?)"?(?: \w+=|$)`)

// FollowChecks implements fleet.Agent, by reading the agent's debug log.
func (c *Client) FollowChecks(ctx context.Context, started func(), ran func(check string, passed bool)) {
	lines, err := c.api.Agent().Monitor("debug", ctx.Done(), new(api.QueryOptions).WithContext(ctx))
	if err != nil {
		return
	}
	for line := range lines {
		if line == "" { // the stream has ended. The client sends empty lines until ctx does
			go func() {
				<-ctx.Done()
				for range lines {
				}
			}()
			return
		}
		started()
		if match := checkRan.FindStringSubmatch(strings.TrimSpace(line)); match != nil {
			ran(match[1], strings.Contains(line, "status=passing"))
		}
	}
}

// Drain implements fleet.Agent.
func (c *Client) Drain(ctx context.Context, instance, reason string) error {
	return c.call(ctx, "drain "+instance, func(q *api.QueryOptions) error {
		return c.api.Agent().EnableServiceMaintenanceOpts(instance, reason, q)
	})
}

// Undrain implements fleet.Agent.
func (c *Client) Undrain(ctx context.Context, instance string) error {
	return c.call(ctx, "end the draining of "+instance, func(q *api.QueryOptions) error {
		return c.api.Agent().DisableServiceMaintenanceOpts(instance, q)
	})
}
