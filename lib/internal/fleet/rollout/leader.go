package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
)

// leader is the waiter that grants slots for the whole fleet, ends the bake, and halts
// the rollout. It takes over both clocks, that of the bake and that of the timeout.
type leader struct {
	*queue
	lease string
	done  bool
	told  bool // about the token
	moved bool // the key has another URL, while the fleet waits for an approval

	activity uint64
	progress time.Time // when a host last reported; zero before the first view
}

// lead grants slots until this host has one itself, or has no more reason to wait.
func (q *queue) lead(ctx context.Context, lease string) error {
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), brief)
		defer cancel()
		_ = q.app.Resign(ctx, lease) // or the end of the lease does it
	}()
	l := leader{queue: q, lease: lease}
	for !l.done {
		if err := q.persist(ctx, func() error { return l.decide(ctx) }); err != nil {
			return err
		}
	}
	if l.moved {
		return errKeyMovedOn
	}
	return nil
}

// decide reads the fleet, and acts on it or waits for it to change. All
// times count up to the reading, so a stall after it changes no decision.
func (l *leader) decide(ctx context.Context) error {
	now := time.Now()
	v, err := l.app.View(ctx, fleet.Population{})
	if err != nil {
		return err
	}
	own := v.Reports[l.node]
	l.done = v.Leader != l.lease || own.Lease != l.lease || own.Slot || l.wanted(&v.View) != nil
	if l.done {
		return nil
	}
	an, d := *v.Announcement, v.Decide()
	l.bake.see(&an)
	l.followed = v.Announcement
	l.noteProgress(v, d.Baking, now)

	left := time.Duration(an.Rollout.Timeout) - now.Sub(l.progress)
	manual := d.Baking && an.Rollout.Manual
	if manual {
		left = longPoll
	} else if d.Baking {
		left = time.Duration(an.Rollout.Bake) - l.bake.elapsed(now)
	}
	switch {
	case d.Halt != "":
		an.Halted = d.Halt
	case !d.Baking && an.CanariesOnly() && !an.BakeStart.IsZero():
		an.BakeStart = time.Time{}
	case len(d.Grants) > 0:
		return l.grant(ctx, v, d.Grants, now)
	case d.Baking && left <= 0:
		an = *v.AfterBake(now)
	case d.Baking && an.BakeStart.IsZero():
		an.BakeStart = now.UTC()
	case manual && l.app.KeyMovedOn(ctx, v):
		l.done, l.moved = true, true
		return nil
	case left <= 0:
		an.Halted, an.Stalled = fmt.Sprintf("no progress for %s: %s", an.Rollout.Timeout, d.Waits[l.node]), true
	default:
		v.Wait(ctx, min(left, longPoll))
		return nil
	}
	return l.app.Amend(ctx, v, &an)
}

func (l *leader) grant(ctx context.Context, v *board.View, grants []fleet.Grant, readAt time.Time) error {
	for i := range grants {
		grants[i].Decided = readAt.UTC()
	}
	err := l.app.Grant(ctx, v, grants)
	if err == nil && !v.SeesNeighbours() && !l.told {
		l.told = true
		l.log.Infof("this token may not write %s, so other apps that roll out over %s are not counted",
			board.ServicePrefix, l.population)
	}
	return err
}

func (l *leader) noteProgress(v *board.View, baking bool, now time.Time) {
	switch {
	case baking || !l.progress.IsZero() && v.Activity() != l.activity:
		l.progress = now
	case l.progress.IsZero():
		// Other hosts' clocks may be wrong, so their word is kept between two times that this host knows.
		l.progress = slices.MaxFunc([]time.Time{l.since, v.LastProgress()}, time.Time.Compare)
		if l.progress.After(now) {
			l.progress = now
		}
	}
	l.activity = v.Activity()
}

// bakeClock is one waiter's measure of the bake, which it needs if it becomes the leader. A waiter that
// has seen the bake start goes by its own clock. Only one that came later trusts the announcement's time.
type bakeClock struct {
	watching bool
	mark     time.Time // the announcement's BakeStart
	start    time.Time
}

func (c *bakeClock) see(an *fleet.Announcement) {
	if !an.BakeStart.Equal(c.mark) {
		c.mark, c.start = an.BakeStart, time.Now()
		if !c.watching && c.mark.Before(c.start) {
			c.start = c.mark
		}
	}
	c.watching = true
}

func (c *bakeClock) elapsed(now time.Time) time.Duration {
	if c.mark.IsZero() {
		return 0
	}
	return max(now.Sub(c.start), 0)
}
