package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/job"
)

// longPoll is how long a waiter goes without a request, apart from renewing its lease.
const longPoll = 5 * time.Minute

// queue owns one host's wait for a grant.
type queue struct {
	*reporter
	rule       *job.Rollout
	population fleet.Population
	wanted     func(*fleet.View) error // fails once there is no reason to wait

	fleetSize int
	since     time.Time // when the host began to wait; zero before that
	bake      bakeClock

	followed *fleet.Announcement // as it was last read
	decided  time.Time           // when the view was read on which this host got its slot; zero if that is not known
}

func (p *Participant) newQueue() *queue {
	return &queue{
		reporter: p.reporter, rule: p.rule, population: p.service.population,
		wanted: p.following().check,
	}
}

// awaitGrant returns the lease under which the host was granted a slot.
func (q *queue) awaitGrant(ctx context.Context) (lease string, err error) {
	if q.since.IsZero() {
		err = q.start(ctx)
	}
	for err == nil && lease == "" {
		lease, err = q.step(ctx)
	}
	q.muted = q.muted && err != nil // the board has just answered
	return lease, err
}

func (q *queue) start(ctx context.Context) error {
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
	q.fleetSize, q.since = len(hosts), time.Now()
	q.keepAlive()
	q.setPhase(fleet.Waiting)
	return q.persist(ctx, func() error { return q.put(ctx) })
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

// view reads the whole fleet, and says when it began to.
func (q *queue) view(ctx context.Context) (v *board.View, readAt time.Time, err error) {
	err = q.persist(ctx, func() (err error) {
		readAt = time.Now()
		v, err = q.app.View(ctx, fleet.Population{})
		return err
	})
	return v, readAt, err
}

// isFresh reports whether a view can still be acted on. An older one means that this process
// has stalled. The limit is less than any lease can have left, which is one and a half TTLs.
func (q *queue) isFresh(readAt time.Time) bool { return time.Since(readAt) < q.ttl }

// stillRuns returns an error if the rollout is superseded or halted. It records a halt that no one has yet.
func (q *queue) stillRuns(ctx context.Context, v *board.View) error {
	if err := q.wanted(&v.View); err != nil {
		return err
	}
	halted := *v.Announcement
	halted.Halted = v.Decide().Halt
	if halted.Halted == "" {
		return nil
	}
	q.log.Warn(q.app.Halt(ctx, halted.ID, halted.Halted, false))
	return q.wanted(&fleet.View{Announcement: &halted})
}

// step acts on what concerns this host, or waits for that to change. It returns a lease once it has a grant.
func (q *queue) step(ctx context.Context) (lease string, err error) {
	var stored fleet.Report
	err = q.persist(ctx, func() (err error) {
		stored, err = q.app.Report(ctx, q.node)
		return err
	})
	own := q.current()
	switch {
	case err != nil:
		return "", err
	case own.Lease == "" || stored.Lease != own.Lease || stored.Announcement != own.Announcement:
		return "", q.persist(ctx, func() error { return q.put(ctx) })
	case stored.Slot:
		q.decided = time.Time{}
		if age := time.Since(stored.Decided); age >= 0 && age < recent { // otherwise it is old, or a clock is wrong
			q.decided = time.Now().Add(-age)
		}
		q.accept(fleet.Grant{Zone: stored.Zone, Canary: stored.Canary, Excused: stored.Excused})
		return own.Lease, nil
	}
	return "", q.follow(ctx, stored)
}

// follow leads the fleet if no one else does, and otherwise waits for a grant or for news.
func (q *queue) follow(ctx context.Context, own fleet.Report) error {
	var v *board.View
	err := q.persist(ctx, func() (err error) {
		v, err = q.app.Glance(ctx, q.node, own)
		return err
	})
	if err == nil {
		err = q.wanted(&v.View)
	}
	if err != nil {
		return err
	}
	q.bake.see(v.Announcement)
	q.followed = v.Announcement
	switch v.Leader {
	case own.Lease:
		return q.lead(ctx, own.Lease)
	case "":
		// Every waiter sees this at once. A random pause lets one win before the rest have asked.
		v.Wait(ctx, time.Millisecond+board.Jitter(time.Duration(q.fleetSize+1)*2*time.Millisecond))
		return q.persist(ctx, func() error { return q.app.Lead(ctx, q.node, own.Lease) })
	default:
		v.Wait(ctx, longPoll)
		return nil
	}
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
