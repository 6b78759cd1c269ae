package rollout

import (
	"context"
	"fmt"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet"
)

// leader is the waiter that grants slots for the whole fleet, and keeps the time of the
// bake and of the timeout. Its clocks are its own, so a new leader starts both again.
type leader struct {
	*queue
	lease string
	done  bool

	activity uint64
	progress time.Time // when a host last reported
	baking   time.Time // since when the canaries have been healthy
}

// lead grants slots until this host has one itself, or has no more reason to wait.
func (q *queue) lead(ctx context.Context, lease string) error {
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), brief)
		defer cancel()
		_ = q.app.Resign(ctx, lease) // or the end of the lease does it
	}()
	l := leader{queue: q, lease: lease, progress: time.Now()}
	for !l.done {
		if err := q.persist(ctx, func() error { return l.decide(ctx) }); err != nil {
			return err
		}
	}
	return nil
}

// decide reads the fleet, and acts on it or waits for it to change.
func (l *leader) decide(ctx context.Context) error {
	v, err := l.app.View(ctx, fleet.Population{})
	if err != nil {
		l.baking = time.Time{} // no one saw the canaries stay healthy
		return err
	}
	own := v.Reports[l.node]
	l.done = v.Leader != l.lease || own.Lease != l.lease || own.Slot || l.wanted(v.Announcement) != nil
	if l.done {
		return nil
	}
	id, rule, d := v.Announcement.ID, v.Announcement.Rollout, v.Decide()
	l.keepTime(v.Activity(), d.Baking)

	wait := time.Duration(rule.Timeout) - time.Since(l.progress)
	if d.Baking {
		wait = time.Duration(rule.Bake) - time.Since(l.baking)
	}
	switch {
	case d.Halt != "":
		return l.app.Halt(ctx, id, d.Halt, false)
	case len(d.Grants) > 0:
		return l.app.Grant(ctx, v, d.Grants)
	case wait <= 0 && d.Baking:
		return l.app.Update(ctx, id, func(an *fleet.Announcement) { an.Baked = true })
	case wait <= 0:
		return l.app.Halt(ctx, id, fmt.Sprintf("no progress for %s: %s", rule.Timeout, d.Waits[l.node]), true)
	}
	v.Wait(ctx, min(wait, longPoll))
	return nil
}

func (l *leader) keepTime(activity uint64, baking bool) {
	if activity != l.activity || baking {
		l.activity, l.progress = activity, time.Now()
	}
	if !baking {
		l.baking = time.Time{}
	} else if l.baking.IsZero() {
		l.baking = time.Now()
	}
}
