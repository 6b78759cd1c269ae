package rollout

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/job"
)

// longPoll is how long a waiter goes without a request, apart from renewing its lease.
const longPoll = 5 * time.Minute

// TakesTurns reports whether Admit may take long.
func (p *Participant) TakesTurns() bool { return p.rule != nil }

// Admit returns once this host may disrupt its service: it has a slot, and is drained.
func (p *Participant) Admit(ctx context.Context) error {
	if p.rule == nil {
		p.Phase(fleet.Deploying)
		return nil
	}
	id := p.reporter.current().Announcement
	q := &queue{
		reporter: p.reporter, rule: p.rule, population: p.service.population,
		wanted: func(current *fleet.Announcement) error { return p.stillWanted(id, current) },
	}
	waiting, cancel := untilYield(ctx, p.Yield)
	err := q.awaitSlot(waiting)
	cancel()
	if err == nil {
		err = p.drain(ctx)
	}
	if err != nil {
		return err
	}
	// This is the last moment at which an unreachable board can keep the host as it is.
	p.reporter.setPhase(fleet.Deploying)
	return q.persist(ctx, func() error { return p.reporter.put(ctx) })
}

func (p *Participant) drain(ctx context.Context) error {
	if p.rule.Drain == nil {
		return nil
	}
	p.Phase(fleet.Draining)
	p.Log.Infof("draining for %s", p.rule.Drain)
	if err := p.service.drain(ctx, p.Record.Release); err != nil {
		return err
	}
	return pause.For(ctx, time.Duration(*p.rule.Drain))
}

// untilYield returns a context that ends when yield, which may be nil, returns an error.
// Once the returned function has been called, yield is not running and is not called again.
func untilYield(ctx context.Context, yield func() error) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var asking sync.WaitGroup
	asking.Go(func() {
		for yield != nil && pause.For(ctx, 250*time.Millisecond) == nil {
			if err := yield(); err != nil {
				cancel(err)
			}
		}
	})
	return ctx, func() {
		cancel(nil)
		asking.Wait()
	}
}

// queue owns one host's wait for a slot.
type queue struct {
	*reporter
	rule       *job.Rollout
	population fleet.Population
	wanted     func(current *fleet.Announcement) error // fails once there is no reason to wait
}

func (q *queue) awaitSlot(ctx context.Context) error {
	var hosts []fleet.Host
	err := q.persist(ctx, func() (err error) {
		hosts, err = q.app.Hosts(ctx, q.population)
		return err
	})
	if err != nil {
		return err
	}
	q.reviewZone(hosts)
	q.log.Infof("waiting for a slot among the %d hosts of %s", len(hosts), q.population)
	q.keepAlive()
	q.setPhase(fleet.Waiting)
	for !q.current().Slot {
		if err := q.step(ctx, len(hosts)); err != nil {
			return err
		}
	}
	q.muted = false // the board has just answered
	return nil
}

// reviewZone warns about this host's own zone. A zone that is too small may grow, so that is no error here.
func (q *queue) reviewZone(hosts []fleet.Host) {
	at := slices.IndexFunc(hosts, func(h fleet.Host) bool { return h.Node == q.node })
	if at < 0 {
		return
	}
	zone := slices.DeleteFunc(slices.Clone(hosts), func(h fleet.Host) bool { return h.Zone != hosts[at].Zone })
	warnings, err := fleet.ReviewZones(q.rule, zone)
	for _, warning := range warnings {
		q.log.Warnf("%s", warning)
	}
	q.log.Warn(err)
}

// persist rides out an outage of the board for as long as the rollout may go without progress.
func (q *queue) persist(ctx context.Context, try func() error) error {
	switch err := board.Persist(ctx, time.Duration(q.rule.Timeout), try); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return fmt.Errorf("wait for a slot: %w", err)
	}
	return nil
}

// step acts on what concerns this host, or waits for that to change.
func (q *queue) step(ctx context.Context, fleetSize int) error {
	var v *board.View
	err := q.persist(ctx, func() (err error) {
		v, err = q.app.Glance(ctx, q.node)
		return err
	})
	if err == nil {
		err = q.wanted(v.Announcement)
	}
	if err != nil {
		return err
	}
	stored, own := v.Reports[q.node], q.current()
	switch {
	case own.Lease == "" || stored.Lease != own.Lease || stored.Announcement != own.Announcement:
		return q.persist(ctx, func() error { return q.put(ctx) })
	case stored.Slot:
		q.accept(fleet.Grant{Zone: stored.Zone, Canary: stored.Canary, Excused: stored.Excused})
	case v.Leader == own.Lease:
		return q.lead(ctx, own.Lease)
	case v.Leader == "":
		// Every waiter sees this at once. A random pause lets one win before the rest have asked.
		v.Wait(ctx, time.Millisecond+rand.N(time.Duration(fleetSize+1)*2*time.Millisecond))
		return q.persist(ctx, func() error { return q.app.Lead(ctx, q.node, own.Lease) })
	default:
		v.Wait(ctx, longPoll)
	}
	return nil
}

func (q *queue) accept(g fleet.Grant) {
	q.change(func(r *fleet.Report) { *r = r.Granted(g) })
	switch {
	case g.Canary:
		q.log.Infof("got a slot, as a canary")
	case g.Excused:
		q.log.Infof("got a slot at once, as this host is already unavailable")
	default:
		q.log.Infof("got a slot")
	}
}
