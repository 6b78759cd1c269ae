package fleet

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/fleet/census"
	"github.com/stretcher/stretcher/lib/job"
)

// State is how a host stands with the current announcement.
type State string

// The states. A host in progress has the name of its Phase.
const (
	Updated    State = "deployed"
	Failed     State = "failed"
	RolledBack State = "rolled_back"
	Lost       State = "lost"    // died holding a slot
	Skipped    State = "skipped" // heard of it, and changed nothing
	Missing    State = "missing" // has reported nothing of it
	Ignored    State = "not_awaited"
)

// Bad reports whether the host will not be updated without help.
func (s State) Bad() bool { return s == Failed || s == RolledBack || s == Lost }

// Busy reports whether the host is in one of the phases of a deploy.
func (s State) Busy() bool {
	return !s.Bad() && s != Updated && s != Skipped && s != Missing && s != Ignored
}

// Standing is a host that an announcement concerns.
type Standing struct {
	census.Host
	Report Report
	State  State
	Gone   bool // it has left the catalog
}

// Standings judges every host of the population, and any that left it in the midst of this deploy.
func (v *View) Standings() []Standing {
	an := cmp.Or(v.Announcement, new(Announcement))
	filter := an.Filter
	if an.keyTrigger() >= 0 { // a key reaches every host, whatever the event does
		filter = Filter{}
	}
	var all []Standing
	left := maps.Clone(v.Reports)
	for _, h := range v.Hosts {
		delete(left, h.Node)
		s := Standing{Host: h, Report: v.Reports[h.Node]}
		if s.State = an.stateOf(s.Report); s.State == Missing && (h.Dead && slices.Contains(an.Dead, h.Node) || !filter.admits(h, v.Population.Service)) {
			s.State = Ignored
		}
		all = append(all, s)
	}
	for _, node := range slices.Sorted(maps.Keys(left)) {
		r := left[node]
		if state := an.stateOf(r); r.Member == v.Population.String() && (state.Bad() && (r.Admitted || !r.Excused) || state.Busy() || slices.Contains(v.Vanished, node)) {
			all = append(all, Standing{Host: census.Host{Node: node, Zone: r.Zone, Failing: true}, Report: r, State: state, Gone: true})
		}
	}
	return all
}

func (an *Announcement) stateOf(r Report) State {
	switch {
	case an.ID == "" || r.Announcement != an.ID || r.Release != an.Release:
		return Missing
	case r.Status == job.Deployed:
		return Updated
	case r.Phase == RollingBack && (r.Session != "" || !r.Slot):
		return State(r.Phase)
	case r.Failed():
		return State(r.Status)
	case r.Lost(), r.Crashed && r.Phase == Done:
		return Lost
	case r.Phase == Done:
		return Skipped
	case r.Phase == Waiting && r.Session == "":
		return Missing
	default:
		return State(r.Phase)
	}
}

// admits is true where it cannot tell, as for a filter on another service.
func (f Filter) admits(h census.Host, service string) bool {
	matches := func(pattern, text string) bool {
		ok, err := regexp.MatchString(pattern, text)
		return ok || err != nil
	}
	return matches(f.Node, h.Node) && (f.Tag == "" || !matches(f.Service, strings.ToLower(service)) ||
		slices.ContainsFunc(h.Tags, func(tag string) bool { return matches(f.Tag, tag) }))
}

// Complete reports whether every host that is awaited, and at least one, has deployed the announcement.
func Complete(standings []Standing) bool {
	return slices.ContainsFunc(standings, func(s Standing) bool { return s.State == Updated }) &&
		!slices.ContainsFunc(standings, func(s Standing) bool { return s.Gone || s.State != Updated && s.State != Ignored })
}
