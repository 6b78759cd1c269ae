package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
)

// slot owns a host's permission to disrupt its service, from the grant on. A grant can grow stale:
// the holder stalls, its lease ends, the rollout is resumed, another host dies. So the holder
// confirms it, by a recent view of the fleet and a conditional write, immediately before each step.
type slot struct {
	*queue
	service *service

	lease  string    // under which the slot has been held without a gap
	readAt time.Time // of the view on which it was last confirmed
}

// recent is how long a view serves to confirm a slot. Mostly that is the leader's own, which
// spares a large fleet a view for every host. The conditional write is never left out.
const recent = 2 * time.Second

// objection is the error for a slot that must not be used now.
type objection string

func (o objection) Error() string { return string(o) }

// errLookAgain reports that a confirmation was overtaken by a change, or took too long to count.
var errLookAgain = errors.New("look again")

// admit waits for a slot, and for another if the host has to give one back.
func (s *slot) admit(ctx context.Context, first Step, recheck func() error) error {
	for {
		err := s.tryAdmit(ctx, first, recheck)
		refusal, refused := errors.AsType[objection](err)
		if !refused {
			return err
		}
		s.log.Infof("giving back the slot: %s", refusal)
		if err := s.giveBack(ctx); err != nil {
			return err
		}
	}
}

func (s *slot) tryAdmit(ctx context.Context, first Step, recheck func() error) error {
	lease, err := s.awaitGrant(ctx)
	if err != nil {
		return err
	}
	s.lease, s.readAt = lease, s.decided
	if err := s.drain(ctx); err != nil {
		return err
	}
	if err := recheck(); err != nil {
		return err
	}
	return s.confirm(ctx, fleet.Deploying, first == Commit)
}

func (s *slot) drain(ctx context.Context) error {
	if s.rule.Drain == nil {
		return nil
	}
	if err := s.confirm(ctx, fleet.Draining, false); err != nil {
		return err
	}
	s.log.Infof("draining for %s", s.rule.Drain)
	if err := s.service.drain(ctx, s.current().Release); err != nil {
		return err
	}
	return pause.For(ctx, time.Duration(*s.rule.Drain))
}

// confirm comes before the first use of the slot, when the host can still turn back.
func (s *slot) confirm(ctx context.Context, phase fleet.Phase, committing bool) error {
	if s.followed != nil && time.Since(s.readAt) < recent && s.use(ctx, s.followed, phase, committing) == nil {
		return nil
	}
	for {
		v, readAt, err := s.view(ctx)
		if err == nil {
			err = s.wanted(&v.View)
		}
		if err != nil {
			return err
		}
		if v.Reports[s.node].Lease != s.lease {
			return objection("its session has ended")
		}
		if err := s.stillRuns(ctx, v); err != nil {
			return err
		}
		if why := v.Objection(s.node, len(s.service.drained) > 0); why != "" {
			return objection(why)
		}
		s.readAt, s.followed = readAt, v.Announcement
		var lookAgain bool
		err = s.persist(ctx, func() error {
			err := s.use(ctx, v.Announcement, phase, committing)
			lookAgain = errors.Is(err, errLookAgain)
			if lookAgain {
				return nil
			}
			return err
		})
		if !lookAgain {
			return err
		}
	}
}

// use reports the next step, provided that the lease holds, and that the announcement, if given, is unchanged.
func (s *slot) use(ctx context.Context, an *fleet.Announcement, phase fleet.Phase, committing bool) error {
	err := s.putIf(func(r fleet.Report) (fleet.Report, error) {
		if r.Lease != s.lease || !s.isFresh(s.readAt) {
			return r, errLookAgain
		}
		r.Phase, r.Offered, r.Committing = phase, false, committing
		return r, s.app.PutReportUnder(ctx, s.node, r, an)
	})
	if errors.Is(err, fleet.ErrConflict) || err == nil && !s.isFresh(s.readAt) {
		return errLookAgain
	}
	return err
}

// giveBack returns a slot that was not used. The pause keeps a 1.0.0
// leader, which would grant it again at once, from making that a busy loop.
func (s *slot) giveBack(ctx context.Context) error {
	if len(s.service.drained) > 0 {
		if err := s.persist(ctx, func() error { return s.service.undrain(ctx, s.service.drained) }); err != nil {
			return err
		}
		s.service.drained = nil
		s.service.awaitRegistry(ctx)
	}
	s.change(func(r *fleet.Report) { *r = r.Queued() })
	if err := s.persist(ctx, func() error { return s.put(ctx) }); err != nil {
		return err
	}
	return pause.For(ctx, time.Second)
}

// reconfirm comes after a pre hook, when the host can no longer turn back: the hook may have stopped
// the service. If the slot does not hold, the host waits for room. If the board is silent, it waits
// only while its checks show that it is serving, since a host that is down loses nothing by going on.
func (s *slot) reconfirm(ctx context.Context, committing bool) error {
	patience, said := time.Duration(s.rule.Timeout), false
	for start := time.Now(); ; {
		limited, cancel := context.WithTimeout(ctx, brief)
		err := s.tryReconfirm(limited, committing)
		cancel()
		_, refused := errors.AsType[objection](err)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case time.Since(start) > patience:
			return fmt.Errorf("could not go on within %s: %w", patience, err)
		case errors.Is(err, errLookAgain):
			continue
		case !refused && !s.service.isServing(ctx):
			s.log.Warn(err)
			s.muted = true
			s.change(func(r *fleet.Report) { r.Slot, r.Committing = true, committing })
			return nil
		case !said:
			s.log.Infof("waiting to go on: %v", err)
			said = true
		}
		if err := pause.For(ctx, 250*time.Millisecond+board.Jitter(500*time.Millisecond)); err != nil {
			return err
		}
	}
}

func (s *slot) tryReconfirm(ctx context.Context, committing bool) error {
	// After a quick hook the last view still counts, and only the lease needs checking.
	if time.Since(s.readAt) < recent {
		if err := s.use(ctx, nil, fleet.Deploying, committing); !errors.Is(err, errLookAgain) {
			return err
		}
	}
	readAt := time.Now()
	v, err := s.app.View(ctx, s.population)
	if err != nil {
		return err
	}
	own := s.current()
	if own.Lease == "" || v.Reports[s.node].Lease != own.Lease {
		return cmp.Or(s.put(ctx), errLookAgain) // under a new lease
	}
	if why := v.RiskToGoOn(s.node); why != "" && s.service.isServing(ctx) {
		return objection(why)
	}
	// Under its own announcement a slot counts even while its holder seems dead. For a newer one, or another app, it
	// does not.
	counted := own.Slot && v.Announcement != nil && v.Announcement.ID == own.Announcement && len(v.Neighbours) == 0
	if own.Lease != s.lease && !counted {
		return s.reclaim(ctx, v)
	}
	s.lease, s.readAt = own.Lease, readAt
	return s.use(ctx, nil, fleet.Deploying, committing)
}

// reclaim takes back a slot that may have been given to another host. The host first writes
// the slot in a way that voids any grant in flight, and then looks whether the limits still hold.
func (s *slot) reclaim(ctx context.Context, v *board.View) error {
	why := v.Crowding(s.node)
	if why == "" {
		err := s.putIf(func(r fleet.Report) (fleet.Report, error) {
			r.Slot = true
			return r, s.app.Reclaim(ctx, v, s.node, r)
		})
		if errors.Is(err, fleet.ErrConflict) {
			return errLookAgain
		}
		if err == nil {
			v, err = s.app.View(ctx, s.population)
		}
		if err != nil {
			return err
		}
		why = v.Crowding(s.node)
	}
	if why != "" {
		s.change(func(r *fleet.Report) { r.Slot, r.Committing = false, false })
		if !v.Reports[s.node].Slot {
			return objection(why)
		}
		return cmp.Or[error](s.put(ctx), objection(why))
	}
	s.lease = v.Reports[s.node].Lease
	return errLookAgain
}
