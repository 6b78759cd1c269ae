package fleet

import (
	"cmp"
	"slices"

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
	Skipped    State = "skipped" // heard of the announcement, and changed nothing
	Missing    State = "missing" // has reported nothing about it
	Ignored    State = "not_awaited"
	Held       State = "held" // must keep what it has
)

// Bad reports whether the host will not be updated without help.
func (s State) Bad() bool { return s == Failed || s == RolledBack || s == Lost }

// Busy reports whether the host is in one of the phases of a deploy.
func (s State) Busy() bool {
	return !s.Bad() && s != Updated && s != Skipped && s != Missing && s.Awaited()
}

// Awaited reports whether the announcement is meant for the host.
func (s State) Awaited() bool { return s != Ignored && s != Held }

// Standing is a host that an announcement concerns, and how far it has come.
type Standing struct {
	Host
	Report   Report
	State    State
	Gone     bool // it has left the registry
	Finished bool // the announcement needs nothing more of it
}

// standings judges every host of the population, and any that left it during this deploy.
func (v *View) standings() []Standing {
	an := cmp.Or(v.Announcement, new(Announcement))
	var all []Standing
	for _, h := range v.Hosts {
		r := v.Reports[h.Node].Checked()
		s := Standing{Host: h, Report: r, State: an.stateOf(r)}
		if v.failedToLoad(r) && (s.State == Missing || v.Rewritten != nil) {
			s.State, s.Report.Error = Failed, r.Unloaded.Error
		}
		if s.State == Missing && !an.awaits(h) {
			s.State = Ignored
		}
		underWay := r.hasBegun() && (s.State.Busy() || r.Working())
		if v.Orders.IsHeld(h.Node) && !underWay {
			s.State = Held
		}
		s.Finished = !s.State.Awaited() || s.State == Updated && !h.Failing
		all = append(all, s)
	}
	for _, node := range v.unlisted() {
		r := v.Reports[node].Checked()
		state := an.stateOf(r)
		begun := state.Busy() && r.Phase != Staging && r.Phase != Staged
		matters := state.Bad() && (r.Admitted || !r.Excused) || begun || slices.Contains(v.Vanished, node)
		if matters && r.Population == v.Population.String() && !v.Orders.IsHeld(node) {
			gone := Host{Node: node, Zone: r.Zone, Failing: true}
			all = append(all, Standing{Host: gone, Report: r, State: state, Gone: true})
		}
	}
	return all
}

// awaits reports whether a host that has said nothing is expected to deploy.
func (an *Announcement) awaits(h Host) bool {
	if h.Dead && slices.Contains(an.Dead, h.Node) {
		return false
	}
	return an.KeyTrigger() != nil || an.Filter.admits(h) // a key reaches every host
}

// failedToLoad reports whether a host could not load the manifest of the newest trigger.
func (v *View) failedToLoad(r Report) bool {
	switch {
	case r.Unloaded == nil || v.Announcement == nil:
		return false
	case v.Rewritten != nil:
		return r.Unloaded.Trigger == *v.Rewritten
	default:
		return v.Announcement.carriedBy(r.Unloaded.Trigger, v.Announcement.Release)
	}
}

func (an *Announcement) stateOf(r Report) State {
	r = r.Checked()
	switch {
	case an.ID == "" || r.Announcement != an.ID || r.Release != an.Release || r.Held:
		return Missing
	case r.Status == job.Deployed:
		return Updated
	case r.Phase == RollingBack && (r.Lease != "" || !r.Slot):
		return State(r.Phase)
	case r.Failed():
		return State(r.Status)
	case r.Lost(), r.Crashed && r.Phase == Done:
		return Lost
	case r.Phase == Done:
		return Skipped
	case (r.Phase == Waiting || r.Offered) && r.Lease == "":
		return Missing
	default:
		return State(r.Phase)
	}
}
