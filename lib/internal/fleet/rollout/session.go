package rollout

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/fleet"
)

// session tells the fleet that this process lives. It guards nothing: a slot outlasts it.
type session struct {
	id   string // guarded by the member's mutex; empty until it is needed, and once it is lost
	stop context.CancelFunc
}

// keepAlive has every report from now on locked by a session.
func (m *Member) keepAlive() {
	ctx, stop := context.WithCancel(context.Background())
	m.session = &session{stop: stop}
	go func() {
		for pause.For(ctx, m.SessionTTL/2) == nil { // Consul waits twice the TTL
			id := m.sessionID()
			lost := id == ""
			_ = fleet.Call(ctx, "renew the session", func(_ *api.QueryOptions, w *api.WriteOptions) error {
				if lost {
					return nil
				}
				entry, _, err := m.app.Consul.Session().Renew(id, w)
				lost = entry == nil && err == nil
				return err
			})
			if lost {
				_ = m.put(ctx) // or at the next round
			}
		}
	}()
}

func (m *Member) sessionID() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.session.id
}

// put stores the report, under a new session if the last one has ended.
func (m *Member) put(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if m.session == nil || m.report.Phase == fleet.Done {
		return m.app.Put(ctx, m.node, m.report)
	}
	for fresh := false; ; {
		if m.session.id == "" {
			if err := m.createSession(ctx); err != nil {
				return err
			}
			fresh = true
		}
		r := m.report
		r.Session = m.session.id
		if err := m.app.Put(ctx, m.node, r); fresh || !errors.Is(err, fleet.ErrNoSession) {
			return err
		}
		m.session.id = ""
	}
}

// createSession ties the session to no health check: a slip in gossip is no death.
func (m *Member) createSession(ctx context.Context) error {
	return fleet.Call(ctx, "create a session", func(_ *api.QueryOptions, w *api.WriteOptions) (err error) {
		m.session.id, _, err = m.app.Consul.Session().CreateNoChecks(&api.SessionEntry{
			Name: "stretcher " + m.app.Name, TTL: m.SessionTTL.String(), Behavior: api.SessionBehaviorRelease,
			LockDelay: time.Millisecond, // zero would mean 15 s
		}, w)
		return err
	})
}

// destroy ignores errors: a session that is not renewed ends by itself.
func (m *Member) destroy(ctx context.Context, id string) {
	_ = fleet.Call(ctx, "end the session", func(_ *api.QueryOptions, w *api.WriteOptions) error {
		_, err := m.app.Consul.Session().Destroy(id, w)
		return err
	})
}
