package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/fleettest"
	"github.com/stretcher/stretcher/lib/job"
)

// blindSpot is how long before a confirmation a fault can begin without the confirming
// host seeing it: one run of a check, and the age of a view that still counts as new.
const blindSpot = fleettest.CheckInterval + 2200*time.Millisecond

// seenBefore returns the time up to which a confirmation has seen every fault.
// A host that stalls while it confirms can be up to a lease's TTL further behind.
func (d *deploy) seenBefore(confirmed time.Time) time.Time {
	seen := confirmed.Add(-blindSpot)
	if d.stalledUntil.After(seen) || d.host.lossyUntil.After(seen) || d.sim.outage.After(seen.Add(-leaseTTL)) {
		seen = seen.Add(-leaseTTL)
	}
	return seen
}

// checkLimits is called when a deploy is about to drain its host or to stop its service. Of the other
// hosts, those that a deploy has taken down always count, and those with a fault if that could be seen.
func (d *deploy) checkLimits() {
	h := d.host
	zoneSeen, fleetSeen := d.seenBefore(d.confirmed), d.seenBefore(d.admitted)
	// A host that has only just come up was out when it got its slot, and costs no more than it did then.
	if !h.serving || h.partitioned || h.readySince.After(fleetSeen) {
		return
	}
	var down []string
	alone, empties := true, true
	for _, other := range d.sim.hosts {
		counts := other != h && !other.left && !other.forgotten &&
			!other.registered.IsZero() && other.registered.Before(fleetSeen)
		if counts && !other.serving && other.lastFault.Before(fleetSeen) {
			down = append(down, other.name)
		}
		if other != h && other.zone == h.zone {
			alone = alone && !counts
			empties = empties && !other.serving && other.lastFault.Before(zoneSeen)
		}
	}
	if empties && !alone {
		d.sim.violate(fmt.Sprintf("%s empties its zone; already down: %v", d.name, down))
	}
	if len(down) >= d.sim.rule.MaxUnavailable.N {
		d.sim.violate(fmt.Sprintf("%s exceeds max_unavailable; already down: %v", d.name, down))
	}
}

func (s *simulation) noteSuccess(r *release) {
	if r.firstSuccess.IsZero() {
		r.firstSuccess = time.Now()
	}
}

// canariesAllowed is how many hosts may have a release now, or 0 for all. Of timed bakes it judges only the first.
func (s *simulation) canariesAllowed(r *release) int {
	waves := s.rule.CanaryWaves()
	baked := !r.firstSuccess.IsZero() && time.Since(r.firstSuccess) >= time.Duration(s.rule.Bake)
	if r.proven || r.approvals >= len(waves) || baked && !s.rule.Manual {
		return 0
	}
	return waves[r.approvals].N
}

// checkCanaries is called when a host is admitted. Until a host has run the release for
// as long as the bake, it may have gone only to the canaries, and never to a host that is no instance.
func (d *deploy) checkCanaries() {
	s, r, again := d.sim, d.release, d.install.live == d.release
	if !d.announced() {
		d.install.trying = nil
		return
	}
	d.install.trying, d.install.wasHeld = r, d.install.held
	r.admitted++
	allowed := s.canariesAllowed(r)
	if allowed == 0 || again {
		return
	}
	var canaries []string
	lacking := false
	for _, other := range s.hosts {
		in := other.installs[d.app.name]
		stands := in.holder == nil && other.serving || in.holder != nil && !in.holder.suspect
		if other != d.host && in.trying == r && stands && !in.wasHeld {
			canaries = append(canaries, other.name)
		}
		lacking = lacking || other != d.host && other.serving && in.live != r && !in.unseen && !in.held
	}
	if len(canaries) >= allowed && (lacking || !d.host.registered.IsZero()) {
		s.violate(fmt.Sprintf("%s takes %s before the bake has ended on %v", d.name, r.id, canaries))
	}
	if d.host.registered.IsZero() && lacking {
		s.violate(fmt.Sprintf("%s is no instance, and takes the unproven release %s", d.name, r.id))
	}
}

// checkClaims compares what st-status would say now with the truth. It needs the lock.
func (s *simulation) checkClaims() {
	if s.over || s.violation != "" {
		return
	}
	version := s.world.Version()
	for _, a := range s.apps {
		if a.readAt != version && len(a.triggers) > 0 {
			a.readAt = version
			s.readClaim(a)
		}
		if a.complete != nil {
			s.checkAllRun(a, a.complete)
		}
	}
}

func (s *simulation) readClaim(a *app) {
	v := s.view(a)
	an := v.Announcement
	a.complete, a.isRestart = nil, an.Restart
	if v.Outcome("").Verdict == fleet.Complete {
		a.complete = a.releases[an.Release]
	}
	if an.ID != a.announcement && !an.Resume { // a new rollout has new canaries
		for _, h := range s.hosts {
			h.installs[a.name].trying = nil
		}
	}
	a.announcement = an.ID
}

func (s *simulation) checkAllRun(a *app, r *release) {
	for _, h := range s.hosts {
		in, n := h.installs[a.name], h.node()
		switch {
		case n.Service == "" || n.Cut || in.held || h.forgotten:
		case in.live != r && !in.unseen:
			s.violate(fmt.Sprintf("%s counts as complete, but is not live on %s", r.id, h.name))
		case a.isRestart && h.startedAt.Before(a.restartedAt):
			s.violate(fmt.Sprintf("the restart of %s counts as complete, but has not reached %s", r.id, h.name))
		case !h.up && time.Since(h.lastUp) > fleettest.CheckInterval:
			s.violate(fmt.Sprintf("%s counts as complete, but the service is down on %s", r.id, h.name))
		}
	}
}

// checkAllEnded follows the faults. A rollout may stay open only for a host that
// has the release and is not healthy, or for one whose failure could not be reported.
func (s *simulation) checkAllEnded() {
	if !s.settle() {
		return
	}
	for _, a := range s.apps {
		v := s.view(a)
		if v.Announcement.Triggers[0].Source == job.Stdin {
			continue // a bare URL has opened it, and no other host hears of that
		}
		o := v.Outcome("")
		s.locked(func() {
			open := o.Hosts(func(standing fleet.Standing) bool {
				at := slices.IndexFunc(s.hosts, func(h *host) bool { return h.name == standing.Node })
				unheard := s.hosts[at].installs[a.name].unheard
				return !standing.Finished && standing.State != fleet.Updated && !unheard
			})
			if o.Verdict == fleet.Running && len(open) > 0 {
				s.violate(fmt.Sprintf("the rollout of %s never ends on %v", a.name, open))
			}
		})
	}
}

// deployEverywhere checks that a good release gets to every host, whatever has been left behind.
func (s *simulation) deployEverywhere(when string) {
	for _, a := range s.apps {
		s.push(a, release{})
		s.settle()
		o := s.view(a).Outcome("")
		s.locked(func() {
			r := a.triggers[len(a.triggers)-1].release
			for _, h := range s.hosts {
				if !h.left && (o.Verdict != fleet.Complete || h.installs[a.name].live != r || !h.serving) {
					s.violate(fmt.Sprintf("%s, %s does not reach %s: %s %s", when, r.id, h.name, o.Verdict, o.Reason))
				}
			}
		})
	}
}
