package rollout

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/census"
	"github.com/stretcher/stretcher/lib/job"
)

// check is a health check as the local agent lists it. Old agents give no Interval or Timeout.
type check struct {
	CheckID, ServiceID, Type, Status, Notes string
	Interval, Timeout                       string
}

func (m *Member) nodeName(ctx context.Context) (string, error) {
	var self struct{ Config struct{ NodeName string } }
	err := fleet.Call(ctx, "read the node's name", func(q *api.QueryOptions, _ *api.WriteOptions) error {
		_, err := m.app.Consul.Raw().Query("/v1/agent/self", &self, q)
		if err == nil && self.Config.NodeName == "" {
			err = errors.New("the agent gave none")
		}
		return err
	})
	return self.Config.NodeName, err
}

// localInstances asks the one endpoint that refuses a token which may not read the
// service. The others answer with nothing, and every host would take itself for new.
func (m *Member) localInstances(ctx context.Context) (ids []string, err error) {
	err = fleet.Call(ctx, "read the local instances of "+m.population.Service, func(q *api.QueryOptions, _ *api.WriteOptions) error {
		_, _, err := m.app.Consul.Agent().AgentHealthServiceByNameOpts(m.population.Service, q)
		if err != nil && strings.Contains(err.Error(), "invalid character") { // the client takes the refusal for JSON
			return errors.New("Permission denied") //nolint:staticcheck // Consul's own words
		} else if err != nil {
			return err
		}
		services, err := m.app.Consul.Agent().ServicesWithFilterOpts("", q)
		for id, s := range services {
			if m.population.Includes(s) {
				ids = append(ids, id)
			}
		}
		return err
	})
	slices.Sort(ids)
	return ids, err
}

// localChecks returns those of this host's instances, maintenance modes included.
func (m *Member) localChecks(ctx context.Context) (checks []check, err error) {
	err = fleet.Call(ctx, "read the local checks", func(q *api.QueryOptions, _ *api.WriteOptions) error {
		var all map[string]check
		_, err := m.app.Consul.Raw().Query("/v1/agent/checks", &all, q)
		for _, c := range all {
			if slices.Contains(m.instances, c.ServiceID) {
				checks = append(checks, c)
			}
		}
		return err
	})
	slices.SortFunc(checks, func(a, b check) int { return strings.Compare(a.CheckID, b.CheckID) })
	return checks, err
}

// drain leaves a maintenance mode that is already set as it is.
func (m *Member) drain(ctx context.Context) error {
	if m.rule.Drain == nil {
		return nil
	}
	m.Phase(fleet.Draining)
	m.Log.Infof("draining for %s", m.rule.Drain)
	checks, err := m.localChecks(ctx)
	if err != nil {
		return err
	}
	for _, id := range m.instances {
		if slices.ContainsFunc(checks, func(c check) bool { return c.ServiceID == id && census.IsMaintenance(c.CheckID) }) {
			continue
		}
		m.drained = append(m.drained, id)
		if err := fleet.Call(ctx, "drain "+id, func(q *api.QueryOptions, _ *api.WriteOptions) error {
			return m.app.Consul.Agent().EnableServiceMaintenanceOpts(id, census.DrainReason+"deploying release "+m.Record.Release, q)
		}); err != nil {
			return err
		}
	}
	return pause.For(ctx, time.Duration(*m.rule.Drain))
}

// undrain knows this toolkit's maintenance mode by its reason, so it can
// also lift one that a crash or a failed deploy has left on these instances.
func (m *Member) undrain(ctx context.Context, instances []string) error {
	checks, err := m.localChecks(ctx)
	for _, c := range checks {
		if err == nil && slices.Contains(instances, c.ServiceID) && census.IsMaintenance(c.CheckID) && strings.HasPrefix(c.Notes, census.DrainReason) {
			err = fleet.Call(ctx, "end the draining of "+c.ServiceID, func(q *api.QueryOptions, _ *api.WriteOptions) error {
				return m.app.Consul.Agent().DisableServiceMaintenanceOpts(c.ServiceID, q)
			})
		}
	}
	return err
}

// awaitCatalog gives the agent a moment to pass on what it knows of this host's checks.
// The next slot is granted by the catalog, which must not lag behind this one's release.
func (m *Member) awaitCatalog(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for wait := 10 * time.Millisecond; ; wait = min(2*wait, time.Second) {
		var listed api.HealthChecks
		local, err := m.localChecks(ctx)
		if err == nil {
			err = fleet.Call(ctx, "read the node's health", func(q *api.QueryOptions, _ *api.WriteOptions) (err error) {
				listed, _, err = m.app.Consul.Health().Node(m.node, q)
				return err
			})
		}
		listed = slices.DeleteFunc(listed, func(c *api.HealthCheck) bool { return !slices.Contains(m.instances, c.ServiceID) })
		slices.SortFunc(listed, func(a, b *api.HealthCheck) int { return strings.Compare(a.CheckID, b.CheckID) })
		if err == nil && slices.EqualFunc(local, listed, func(l check, c *api.HealthCheck) bool { return l.CheckID == c.CheckID && l.Status == c.Status }) ||
			errors.Is(err, fleet.ErrDenied) || pause.For(ctx, wait) != nil {
			return
		}
	}
}

// checkLimit is how long the Consul checks get to pass, once they have run.
func checkLimit(h *job.Health) time.Duration {
	if h != nil {
		return time.Duration(h.Timeout)
	}
	return 30 * time.Second
}
