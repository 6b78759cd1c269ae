package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/job"
)

// app is what has been published for one app.
type app struct {
	name     string
	releases map[string]*release
	triggers []trigger // oldest first

	restartedAt time.Time

	// What the board said when it was last read.
	readAt       uint64
	announcement string
	isRestart    bool
	complete     *release // nil unless it claims success
}

type release struct {
	id      string
	broken  bool // its service never comes up
	fragile bool // its service passes its checks, and dies before any bake is over

	paused       bool // and not yet approved
	proven       bool // it has been announced without canaries
	approvals    int  // of its bakes
	admitted     int  // how often a host has been let go with it
	firstSuccess time.Time
	migration    migration
}

func (r *release) url() string { return "file:///" + r.id + ".yml" }

// trigger is a write to the key, or an event, as a watch gets it.
type trigger struct {
	event                     job.Event
	release                   *release
	rollback, restart, paused bool // the marks that it carries
}

// board is the app as an operator sees it, whose network is perfect.
func (s *simulation) board(a *app) board.App {
	return board.On(s.world.Client("operator", nil), a.name)
}

func (s *simulation) must(err error) {
	if err != nil {
		s.t.Errorf("seed %d: %v", s.seed, err)
	}
}

func (s *simulation) view(a *app) *board.View {
	v, err := s.board(a).View(s.t.Context(), fleet.Population{})
	s.must(err)
	return v
}

// push announces a new release.
func (s *simulation) push(a *app, r release) {
	s.locked(func() {
		r.id = fmt.Sprint(a.name, len(a.releases)+1)
		a.releases[r.id] = &r
	})
	what := fmt.Sprintf("pushes %s (broken %t, fragile %t, paused %t)", r.id, r.broken, r.fragile, r.paused)
	s.announce(a, &r, what, fleet.Announcement{Rollout: s.rule})
}

func (s *simulation) halt(a *app) {
	if v := s.view(a); !v.Outcome("").AllUpdated() {
		s.step("operator", "halts "+v.Announcement.Release, func() {
			s.must(s.board(a).Halt(s.t.Context(), v.Announcement.ID, "by the operator", false))
		})
	}
}

func (s *simulation) resume(a *app) {
	s.settleOnce(a)
	an := s.view(a).Announcement
	next := fleet.Announcement{Rollout: s.rule}
	next.ResumeFrom(an)
	s.announce(a, a.releases[an.Release], "resumes "+an.Release, next)
}

func (s *simulation) rollBack(a *app) {
	v := s.view(a)
	s.must(s.board(a).NoteCompletion(s.t.Context(), v))
	proven, err := s.board(a).Proven(s.t.Context())
	s.must(err)
	if candidates := v.RollbackCandidates(proven); len(candidates) > 0 {
		target := a.releases[candidates[len(candidates)-1].Release]
		s.locked(func() { target.proven = true })
		next := fleet.Announcement{
			Identity: fleet.Identity{Rollback: true}, Rollout: s.rule.WithoutCanaries(), Resume: true,
		}
		s.announce(a, target, "rolls back to "+target.id, next)
	}
}

// announce does what st-push does.
func (s *simulation) announce(a *app, r *release, what string, next fleet.Announcement) {
	ctx, app := s.t.Context(), s.board(a)
	s.must(app.NoteCompletion(ctx, s.view(a)))
	event := job.Event{Source: job.ConsulKey, Name: "deploy/" + a.name}
	if s.byEvent {
		event.Source = job.ConsulEvent
	}
	next.Release, next.ManifestURL, next.Triggers = r.id, r.url(), []job.Event{event}
	s.step("operator", what, func() {
		s.must(app.Announce(ctx, &next, r.url(), r.paused))
		s.deliver(a, &next, r.paused)
	})
}

// deliver hands the watches an announcement's newest trigger. It needs the lock.
func (s *simulation) deliver(a *app, an *fleet.Announcement, paused bool) {
	ctx, app := s.t.Context(), s.board(a)
	t := trigger{event: an.Triggers[0], release: a.releases[an.Release], paused: paused}
	if s.byEvent {
		t.event.ID = fmt.Sprint("event-", len(a.triggers))
		s.must(app.Update(ctx, an.ID, func(an *fleet.Announcement) { an.FillIn(t.event) }))
		t.event.LTime = uint64(len(a.triggers) + 1)
	} else {
		entry, err := app.Board.Get(ctx, t.event.Name)
		s.must(err)
		t.event.ID, t.rollback, t.restart = strconv.FormatUint(entry.Version, 10), an.Rollback, an.Restart
	}
	a.triggers = append(a.triggers, t)
	s.wakeWatches()
}

// wakeWatches has every watch that has news run its handler, a little later. It needs the lock.
func (s *simulation) wakeWatches() {
	for _, h := range s.hosts {
		for _, a := range s.apps {
			h.watch(a)
		}
	}
}

// watch handles the newest trigger, one at a time. If its handler is killed, it starts anew and fires again.
func (h *host) watch(a *app) {
	s, in := h.sim, h.installs[a.name]
	if in.watching || in.delivered == len(a.triggers) || h.partitioned || h.off || h.left || s.over {
		return
	}
	in.watching, in.delivered = true, len(a.triggers)
	newest := a.triggers[len(a.triggers)-1]
	h.spawn(a, func(p *process) {
		p.wait(time.Millisecond, 3*time.Second)
		p.handle(newest)
	}, func(killed bool) {
		in.watching = false
		if killed {
			in.delivered = 0
		}
		h.watch(a)
	})
}

// restartUnheardWatches is the operator's remedy for a host whose last report was lost.
// That host may still seem to hold a slot, which blocks the other apps on its service.
func (s *simulation) restartUnheardWatches() {
	s.step("operator", "restarts the watches of hosts that could not report", func() {
		for _, h := range s.hosts {
			for _, in := range h.installs {
				if in.unheard {
					in.delivered = 0
				}
			}
		}
		s.wakeWatches()
	})
	s.settle()
}

// settle approves at every gate until no deploy is running, and reports whether that came about.
func (s *simulation) settle() bool {
	const patience = 20 * time.Minute
	for start := time.Now(); time.Since(start) < patience; {
		time.Sleep(15*time.Second + time.Microsecond)
		for _, a := range s.apps {
			if v := s.view(a); v.StartsPaused() || v.Outcome("").Verdict == fleet.Paused {
				s.approve(a)
			}
		}
		if s.is(func() bool { return !slices.ContainsFunc(s.hosts, (*host).busy) }) {
			return true
		}
	}
	s.locked(func() { s.violate(fmt.Sprint("deploys still run ", patience, " after the last fault")) })
	return false
}
