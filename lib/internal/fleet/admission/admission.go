// Package admission is the rule of a rollout: which waiting hosts may go now.
// It is a pure function of one view of the fleet.
package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/census"
	"github.com/stretcher/stretcher/lib/job"
)

// Decision is what follows from a view.
type Decision struct {
	Halt   string // why the rollout is halted, or must be
	Grants []fleet.Grant
	Waits  map[string]string // why each other waiter waits
	// Baking says that the canaries are done and healthy, and only time is lacking.
	Baking bool
	// Blockers leave no room to go on, and no deploy is under way that would change that.
	Blockers []string
}

// state is the fleet as the rule counts it.
type state struct {
	*fleet.View
	rule       *job.Rollout
	anyHealthy bool

	unavailable []string
	size, spare map[string]int // by zone: all hosts, and those that are available
}

// Decide grants as many slots as the limits allow. The view must have a rollout.
// The host named last goes after the other healthy ones.
func Decide(v *fleet.View, last string) Decision {
	s := count(v)
	d := Decision{Halt: cmp.Or(v.Announcement.Halted, s.haltReason()), Waits: map[string]string{}}
	waiters := s.waiters(last)
	for node, r := range v.Reports {
		if s.waiting(r) {
			d.Waits[node] = "not in the catalog as an instance of " + v.Population.String()
		}
	}
	if d.Halt != "" {
		for node := range d.Waits {
			d.Waits[node] = "the rollout is halted"
		}
		return d
	}

	canaries, wanted, running := s.canaries()
	gated := s.rule.Canary > 0 && !v.Announcement.Baked
	d.Baking = gated && canaries > 0 && canaries >= wanted && !running
	blocked := false
	for _, h := range waiters {
		// A host that is down costs nothing, and proves nothing while others are up.
		g := fleet.Grant{Node: h.Node, Zone: h.Zone, Excused: !h.Healthy() && s.anyHealthy}
		g.Canary = gated && !g.Excused
		var reason string
		switch {
		case g.Canary && d.Baking:
			reason = "the canaries are baking"
		case g.Canary && canaries >= wanted:
			reason = "the canaries go first"
		case h.Healthy():
			reason = s.take(h)
			blocked = blocked || reason != ""
		}
		if reason != "" {
			d.Waits[h.Node] = reason
			continue
		}
		delete(d.Waits, h.Node)
		if d.Grants = append(d.Grants, g); g.Canary {
			canaries++
		}
	}
	if blocked && len(d.Grants) == 0 && !s.busy() {
		d.Blockers = s.unavailable
	}
	return d
}

func (s *state) current(r fleet.Report) bool { return r.Announcement == s.Announcement.ID }

func (s *state) waiting(r fleet.Report) bool {
	return s.current(r) && r.Phase == fleet.Waiting && r.Session != "" && !r.Slot
}

// holds is true of a live holder of any announcement. A dead one keeps its slot until the next announcement.
func (s *state) holds(r fleet.Report) bool { return r.Slot && (r.Session != "" || s.current(r)) }

func (s *state) busy() bool {
	for _, r := range s.Reports {
		if r.Slot && r.Session != "" {
			return true
		}
	}
	return false
}

func count(v *fleet.View) *state {
	s := &state{View: v, rule: v.Announcement.Rollout, size: map[string]int{}, spare: map[string]int{}}
	listed := map[string]bool{}
	for _, h := range v.Hosts {
		r := v.Reports[h.Node]
		listed[h.Node] = true
		s.size[h.Zone]++
		s.anyHealthy = s.anyHealthy || h.Healthy()
		if h.Healthy() && !s.holds(r) {
			s.spare[h.Zone]++
		} else {
			s.unavailable = append(s.unavailable, h.Node)
		}
	}
	// A service may leave the catalog while it restarts, or by crashing. Its zone is no smaller for that.
	for _, node := range slices.Sorted(maps.Keys(v.Reports)) {
		if r := v.Reports[node]; !listed[node] && (s.holds(r) || slices.Contains(v.Vanished, node)) {
			s.size[r.Zone]++
			s.unavailable = append(s.unavailable, node)
		}
	}
	return s
}

// take counts a healthy host as unavailable if the limits allow that, and else says why they do not.
func (s *state) take(h census.Host) (reason string) {
	least := Minimum(s.rule, s.size[h.Zone])
	if limit := s.rule.MaxUnavailable.Of(len(s.Hosts)); len(s.unavailable) >= limit {
		return fmt.Sprintf("max_unavailable is %d, and taken by %s", limit, census.Some(s.unavailable))
	} else if s.spare[h.Zone] <= least {
		return fmt.Sprintf("zone %s has %d available, and must keep %d", census.ZoneLabel(h.Zone), s.spare[h.Zone], least)
	}
	s.spare[h.Zone]--
	s.unavailable = append(s.unavailable, h.Node)
	return ""
}

// Minimum is how many hosts must stay healthy in a zone of this size.
func Minimum(rule *job.Rollout, size int) int {
	if rule.MinHealthyPerZone != nil {
		return *rule.MinHealthyPerZone
	}
	return min(1, size-1)
}

// waiters come in the order of admission: those that are down, and then one from each zone in turn.
func (s *state) waiters(last string) []census.Host {
	var waiters []census.Host
	rank, behind := map[string]int{}, map[string]int{}
	for _, h := range slices.Backward(s.Hosts) {
		if !s.waiting(s.Reports[h.Node]) {
			continue
		}
		waiters = append(waiters, h)
		switch {
		case !h.Healthy():
			rank[h.Node] = len(s.Hosts) + 1
		case h.Node != last: // the zone with the longest queue needs the most turns
			behind[h.Zone]++
			rank[h.Node] = behind[h.Zone]
		}
	}
	slices.SortFunc(waiters, func(a, b census.Host) int {
		return cmp.Or(cmp.Compare(rank[b.Node], rank[a.Node]), cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.Node, b.Node))
	})
	return waiters
}

// canaries returns how many are under way or healthy on this release, how many
// the fleet can supply of those wanted, and whether any is still under way.
func (s *state) canaries() (have, wanted int, running bool) {
	candidates := 0
	for _, r := range s.Reports {
		if s.current(r) && r.Canary && r.Slot && r.Session != "" && !r.Failed() {
			have, running = have+1, true
		}
	}
	for _, h := range s.Hosts {
		switch r := s.Reports[h.Node]; {
		case !s.current(r) || r.Phase == fleet.Staging || r.Phase == fleet.Waiting:
			if h.Healthy() || !s.anyHealthy && !h.Dead {
				candidates++
			}
		case r.Canary && !r.Slot && r.Status == job.Deployed && r.Release == s.Announcement.Release && h.Healthy():
			have++
		}
	}
	return have, min(s.rule.Canary, have+candidates), running
}

func (s *state) haltReason() string {
	hosts := map[string]census.Host{}
	for _, h := range s.Hosts {
		hosts[h.Node] = h
	}
	var failures []string
	for _, node := range slices.Sorted(maps.Keys(s.Reports)) {
		h, listed := hosts[node]
		switch r := s.Reports[node]; {
		case !s.current(r):
		case r.Crashed, r.Lost() && !r.Excused:
			failures = append(failures, node+" died while deploying")
		case r.Excused:
		case r.Failed() && (r.Admitted || listed && (h.Healthy() || !s.anyHealthy)):
			failures = append(failures, node+" failed")
		case r.Canary && !r.Slot && r.Status == job.Deployed && !s.Announcement.Baked && (h.Failing || !listed):
			failures = append(failures, "canary "+node+" did not stay healthy")
		}
	}
	if len(failures) <= s.rule.MaxFailures {
		return ""
	}
	return fmt.Sprintf("%s (max_failures is %d)", census.Some(failures), s.rule.MaxFailures)
}
