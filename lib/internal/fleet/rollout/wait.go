package rollout

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/admission"
	"github.com/stretcher/stretcher/lib/internal/fleet/census"
)

// longPoll is how long a waiter goes without a request, bar renewing its session.
const longPoll = 5 * time.Minute

// TakesTurns reports whether Admit may take long.
func (m *Member) TakesTurns() bool { return m.rule != nil }

// Admit returns once this host may disrupt its service: it has a slot, and is drained.
func (m *Member) Admit(ctx context.Context) error {
	if m.rule == nil {
		m.Phase(fleet.Deploying)
		return nil
	}
	if err := m.takeSlot(ctx); err != nil {
		return err
	}
	if err := m.drain(ctx); err != nil {
		return err
	}
	// The last moment at which an unreachable Consul can keep the host as it is.
	m.withPhase(fleet.Deploying)
	return m.persist(ctx, func() error { return m.put(ctx) })
}

func (m *Member) takeSlot(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if m.Yield != nil {
		go func() {
			for pause.For(ctx, 250*time.Millisecond) == nil {
				if err := m.Yield(); err != nil {
					cancel(err)
				}
			}
		}()
	}

	var hosts []census.Host
	if err := m.persist(ctx, func() (err error) {
		hosts, err = m.app.Hosts(ctx, m.population)
		return err
	}); err != nil {
		return err
	}
	m.review(hosts)
	m.Log.Infof("waiting for a slot among the %d hosts of %s", len(hosts), m.population)
	m.keepAlive()
	m.withPhase(fleet.Waiting)
	for {
		granted, err := m.look(ctx, len(hosts))
		if granted || err != nil {
			m.silent = false
			return err
		}
	}
}

// review warns of this host's zone only. A zone that is too small now may grow, so that too is only a warning.
func (m *Member) review(hosts []census.Host) {
	at := slices.IndexFunc(hosts, func(h census.Host) bool { return h.Node == m.node })
	if at < 0 {
		return
	}
	warnings, err := admission.Review(m.rule, slices.DeleteFunc(slices.Clone(hosts), func(h census.Host) bool { return h.Zone != hosts[at].Zone }))
	for _, warning := range warnings {
		m.Log.Warnf("%s", warning)
	}
	m.Log.Warn(err)
}

// persist rides out an outage of Consul for as long as the rollout may go without progress.
func (m *Member) persist(ctx context.Context, try func() error) error {
	if err := fleet.Persist(ctx, time.Duration(m.rule.Timeout), try); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return fmt.Errorf("wait for a slot: %w", err)
	}
	return nil
}

// look acts on what concerns this host, or waits for that to change.
func (m *Member) look(ctx context.Context, fleetSize int) (granted bool, err error) {
	var v *fleet.View
	if err := m.persist(ctx, func() (err error) {
		v, err = m.app.Glance(ctx, m.node)
		return err
	}); err != nil {
		return false, err
	}
	if err := m.checkCurrent(v.Announcement); err != nil {
		return false, err
	}
	switch own, session := v.Reports[m.node], m.sessionID(); {
	case session == "" || own.Session != session || own.Announcement != m.report.Announcement:
		return false, m.persist(ctx, func() error { return m.put(ctx) })
	case own.Slot:
		m.accept(own)
		return true, nil
	case v.Leader == session:
		return false, m.lead(ctx, session)
	case v.Leader == "":
		// Every waiter sees this at once. The pause lets one win before the rest have asked.
		v.Wait(ctx, time.Millisecond+rand.N(time.Duration(fleetSize+1)*2*time.Millisecond))
		return false, m.persist(ctx, func() error { return m.app.Lead(ctx, m.node, session, true) })
	}
	v.Wait(ctx, longPoll)
	return false, nil
}

func (m *Member) accept(grant fleet.Report) {
	m.mu.Lock()
	r := &m.report
	r.Phase, r.Admitted, r.Slot, r.Canary, r.Excused = grant.Phase, true, true, grant.Canary, grant.Excused
	r.Zone = grant.Zone
	m.mu.Unlock()
	switch {
	case grant.Canary:
		m.Log.Infof("got a slot, as a canary")
	case grant.Excused:
		m.Log.Infof("got a slot at once, as this host is already unavailable")
	default:
		m.Log.Infof("got a slot")
	}
}

// lead grants slots for the whole fleet, until this host has one or has no more reason to wait.
// Its clocks are its own: a new leader starts the bake and the timeout again.
func (m *Member) lead(ctx context.Context, session string) error {
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), brief)
		defer cancel()
		_ = m.app.Lead(ctx, m.node, session, false) // or the session's end does it
	}()
	l := leader{Member: m, session: session, progress: time.Now()}
	for {
		err := m.persist(ctx, func() error { return l.step(ctx) })
		if err != nil || l.done {
			return err
		}
	}
}

type leader struct {
	*Member
	session string
	done    bool

	activity uint64
	progress time.Time // when a host last reported
	baking   time.Time // since when the canaries have been healthy
}

func (l *leader) step(ctx context.Context) error {
	v, err := l.app.View(ctx, census.Population{})
	if err != nil {
		l.baking = time.Time{} // no one saw them stay healthy
		return err
	}
	if l.done = v.Leader != l.session || v.Reports[l.node].Slot || v.Reports[l.node].Session != l.session || l.checkCurrent(v.Announcement) != nil; l.done {
		return nil
	}
	id, rule, now := v.Announcement.ID, v.Announcement.Rollout, time.Now()
	d := admission.Decide(v, l.node)
	if activity := v.Activity(); activity != l.activity || d.Baking {
		l.activity, l.progress = activity, now
	}
	if !d.Baking {
		l.baking = time.Time{}
	} else if l.baking.IsZero() {
		l.baking = now
	}

	wait := time.Duration(rule.Timeout) - now.Sub(l.progress)
	switch left := time.Duration(rule.Bake) - now.Sub(l.baking); {
	case d.Halt != "":
		return l.app.Halt(ctx, id, d.Halt, false)
	case len(d.Grants) > 0:
		return l.app.Grant(ctx, v, l.session, d.Grants)
	case d.Baking && left <= 0:
		return l.app.Update(ctx, id, func(an *fleet.Announcement) { an.Baked = true })
	case d.Baking:
		wait = left
	case wait <= 0:
		return l.app.Halt(ctx, id, fmt.Sprintf("no progress for %s: %s", rule.Timeout, d.Waits[l.node]), true)
	}
	v.Wait(ctx, min(wait, longPoll))
	return nil
}
