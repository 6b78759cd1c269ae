package simulation

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/job"
)

// secondWave is how many hosts may have a release at the second bake, where a rollout has waves.
const secondWave = 3

// steer gives one of the orders that st-fleet has beyond halt, resume and rollback.
func (s *simulation) steer(a *app) {
	switch s.random.IntN(8) {
	case 0, 1:
		s.push(a, choose(s, release{paused: true}, release{paused: true}, release{migration: migration{fails: true}}))
	case 2:
		s.approve(a)
	case 3, 4:
		s.hold(a, s.pickHost())
	case 5:
		s.unhold(a, s.pickHost())
	case 6:
		s.restart(a)
	case 7:
		choose(s, s.pushWhileFrozen, s.forget)(a)
	}
}

// approve approves twice on one view, as two operators who race do. Only one may pass a gate.
func (s *simulation) approve(a *app) {
	seen := s.view(a)
	if !seen.Outcome("").Approvable {
		return
	}
	r, ctx := a.releases[seen.Announcement.Release], s.t.Context()
	s.step("operator", "approves "+r.id, func() {
		s.must(s.board(a).Approve(ctx, s.view(a)))
		if seen.StartsPaused() {
			r.paused = false
			s.deliverAgain(a, "")
			return
		}
		r.approvals++
		if r.admitted >= secondWave { // the second wave would add no host
			r.approvals++
		}
	})
	if err := s.board(a).Approve(ctx, seen); !errors.Is(err, board.ErrNothingToApprove) {
		s.locked(func() { s.violate(fmt.Sprint("a second approval of the same gate got: ", err)) })
	}
}

func (s *simulation) hold(a *app, h *host) {
	s.step("operator", "holds "+h.name+" for "+a.name, func() {
		v, err := s.board(a).Order(s.t.Context(), "hold", func(v *board.View) error {
			if v.Orders.Holds == nil {
				v.Orders.Holds = map[string]fleet.Order{}
			}
			v.Orders.Holds[h.name] = fleet.Order{By: "operator", Reason: "test"}
			return nil
		})
		s.must(err)
		in, r := h.installs[a.name], v.Reports[h.name]
		in.held, in.wasHeld = true, true
		// A deploy that has reported its first step goes on. A stand-in reports none.
		begun := r.UsesSlot() || !r.Slot && slices.Contains([]fleet.Phase{fleet.Deploying, fleet.Checking}, r.Phase)
		if p := in.holder; p != nil && (begun || p.disrupts || p.standsIn) {
			p.beforeHold = true
		}
	})
}

func (s *simulation) unhold(a *app, h *host) {
	if !s.is(func() bool { return h.installs[a.name].held }) {
		return
	}
	s.step("operator", "lifts the hold of "+h.name+" for "+a.name, func() {
		v, err := s.board(a).Order(s.t.Context(), "unhold", func(v *board.View) error {
			delete(v.Orders.Holds, h.name)
			return nil
		})
		s.must(err)
		h.installs[a.name].held = false
		event, err := s.board(a).Recall(s.t.Context(), v.Announcement.ID)
		s.must(err)
		s.deliverAgain(a, event)
	})
}

func (s *simulation) liftHolds() {
	for _, a := range s.apps {
		for _, h := range s.hosts {
			s.unhold(a, h)
		}
	}
}

// deliverAgain hands the watches the current announcement, if its key has been written or its event is to be fired.
func (s *simulation) deliverAgain(a *app, event string) {
	v := s.view(a)
	an := v.Announcement
	if event != "" || an.Key() != "" && an.KeyTrigger().ID != a.triggers[len(a.triggers)-1].event.ID {
		s.deliver(a, an, v.StartsPaused())
	}
}

// restart is for a fleet that runs one release.
func (s *simulation) restart(a *app) {
	v := s.view(a)
	if v.Outcome("").Verdict != fleet.Complete {
		return
	}
	r := a.releases[v.Announcement.Release]
	s.locked(func() { r.proven, a.restartedAt = true, time.Now() })
	next := fleet.Announcement{Identity: fleet.Identity{Restart: true}, Rollout: s.rule.WithoutCanaries()}
	s.announce(a, r, "restarts "+r.id, next)
}

func (s *simulation) pushWhileFrozen(a *app) {
	ctx, app := s.t.Context(), s.board(a)
	freeze := func(order *fleet.Order) {
		_, err := app.Order(ctx, "freeze", func(v *board.View) error {
			v.Orders.Freeze = order
			return nil
		})
		s.must(err)
	}
	s.step("operator", "freezes "+a.name+", and tries to push", func() {
		freeze(&fleet.Order{By: "operator", Reason: "test"})
		next := fleet.Announcement{Identity: fleet.Identity{Release: "unwanted"}, Rollout: s.rule}
		refusal := app.Announce(ctx, &next, "file:///unwanted.yml", false)
		if _, frozen := errors.AsType[fleet.FrozenError](refusal); !frozen {
			s.violate("a push has passed a freeze")
		}
	})
	time.Sleep(s.between(0, 10))
	s.rollBack(a)
	s.step("operator", "thaws "+a.name, func() { freeze(nil) })
}

// forget drops a host that is switched off. It is not gone for good, so it must be counted again when it boots.
func (s *simulation) forget(a *app) {
	h := s.pickHost()
	if !s.is(func() bool { return h.off && !h.installs[a.name].held }) {
		return
	}
	s.step("operator", "forgets "+h.name, func() {
		_, err := s.board(a).Forget(s.t.Context(), h.name, func(*board.View) error { return nil })
		s.must(err)
		h.forgotten, h.installs[a.name].unheard = true, true
	})
}

// checkGates is called when a host is admitted.
func (d *deploy) checkGates() {
	d.disrupts = true
	switch {
	case d.rec.Event.Source == job.History:
	case d.release.paused:
		d.sim.violate(fmt.Sprintf("%s passes the pause of %s", d.name, d.release.id))
	case d.install.held && !d.beforeHold && (d.announced() || !d.lostRequest):
		d.sim.violate(d.name + " is held, and deploys")
	}
}
