package fleet

import (
	"maps"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/job"
)

// View is an app's fleet at one moment.
type View struct {
	Announcement *Announcement // nil if there has been none
	Leader       string        // the lease of the waiter that grants slots, or ""
	Reports      map[string]Report
	Orders       Orders
	Once         OnceRuns
	Population   Population
	Hosts        []Host
	// Vanished are the hosts that this rollout has updated, and whose instance has since left
	// the registry though their node has not. A service that registers itself does that when it crashes.
	Vanished []string
	// Rewritten is the announcement's key, if that has been written since and no host has reported it yet.
	Rewritten *job.Event
	// Neighbours are the other apps that roll out over the same service.
	Neighbours []Neighbour
}

// Neighbour is another app's announcement and reports.
type Neighbour struct {
	App string
	View
}

// Activity is a number that changes whenever a host reports or a bake ends, for this app or a neighbour.
func (v *View) Activity() uint64 {
	var sum uint64
	if an := v.Announcement; an != nil && !an.Passed.IsZero() {
		sum = uint64(an.Passed.UnixNano())
	}
	for _, r := range v.Reports {
		sum += uint64(r.Time.UnixNano())
	}
	for _, n := range v.Neighbours {
		sum += n.Activity()
	}
	return sum
}

// LastProgress is when a host last reported or the bake ended, by the clock of whichever host that was.
func (v *View) LastProgress() time.Time {
	var times []time.Time
	if an := v.Announcement; an != nil {
		times = append(times, an.Passed)
	}
	for _, r := range v.Reports {
		times = append(times, r.Time)
	}
	for _, n := range v.Neighbours {
		times = append(times, n.LastProgress())
	}
	return slices.MaxFunc(append(times, time.Time{}), time.Time.Compare)
}

// HoldsBackNewcomers reports whether a host that is no instance must wait for the canaries.
// With no instance at all there can be no canary, and the first host has to go.
func (v *View) HoldsBackNewcomers() bool {
	return v.Announcement.CanariesOnly() && len(v.Hosts) > 0 && v.Outcome("").Verdict != Complete
}

// Host returns a node's entry in the registry, if it is an instance.
func (v *View) Host(node string) (Host, bool) {
	at := slices.IndexFunc(v.Hosts, func(h Host) bool { return h.Node == node })
	if at < 0 {
		return Host{}, false
	}
	return v.Hosts[at], true
}

// unlisted returns the nodes that have a report but no instance, sorted.
func (v *View) unlisted() []string {
	reports := maps.Clone(v.Reports)
	for _, h := range v.Hosts {
		delete(reports, h.Node)
	}
	return slices.Sorted(maps.Keys(reports))
}

// UpdatedButUnlisted returns the hosts that have had their turn in this rollout, and
// have no instance now. Those among them whose node is still there have vanished.
func (v *View) UpdatedButUnlisted() []string {
	an := v.Announcement
	if an == nil || an.Rollout == nil {
		return nil
	}
	return slices.DeleteFunc(v.unlisted(), func(node string) bool {
		r := v.Reports[node]
		return !r.Admitted || an.stateOf(r) != Updated || r.Population != v.Population.String()
	})
}

// LabelsOf returns a release's labels. 1.0.0 drops them from the announcement, so a host that runs it may have to tell.
func (v *View) LabelsOf(release string) job.Labels {
	if an := v.Announcement; an != nil && an.Release == release && an.Labels != nil {
		return an.Labels
	}
	for _, r := range v.Reports {
		if live := r.Running(); live.Release == release && live.Labels != nil {
			return live.Labels
		}
	}
	return nil
}
