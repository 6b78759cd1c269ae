package fleet

import (
	"maps"
	"slices"
)

// View is an app's fleet at one moment.
type View struct {
	Announcement *Announcement // nil if there has been none
	Leader       string        // the lease of the waiter that grants slots, or ""
	Reports      map[string]Report
	Population   Population
	Hosts        []Host
	// Vanished are the hosts that this rollout has updated, and whose instance has since left
	// the registry though their node has not. A service that registers itself does that when it crashes.
	Vanished []string
	// Rewritten is the announcement's key, if that has been written since and no host has reported it yet.
	Rewritten string
}

// Activity is a number that changes whenever a host reports.
func (v *View) Activity() uint64 {
	var latest uint64
	for _, r := range v.Reports {
		latest = max(latest, r.Version)
	}
	return latest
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
