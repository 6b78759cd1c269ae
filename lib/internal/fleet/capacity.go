package fleet

import (
	"fmt"
	"slices"

	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/job"
)

// capacity counts a view's hosts against the two limits of a rollout:
// max_unavailable, and the minimum of each zone.
type capacity struct {
	rule  *job.Rollout
	hosts int

	unavailable     []string          // unhealthy, or holding a slot
	size, available map[string]int    // by zone
	lent            map[string]string // by node: the other app that holds a slot there
}

// capacity counts the host named except as available, whatever its health and its slot.
func (v *View) capacity(except string) *capacity {
	c := &capacity{rule: v.Announcement.Rollout, hosts: len(v.Hosts)}
	c.size, c.available, c.lent = map[string]int{}, map[string]int{}, map[string]string{}
	for _, h := range v.Hosts {
		c.size[h.Zone]++
		app := v.neighbourOn(h.Node)
		switch {
		case app != "":
			c.lent[h.Node] = app
			c.unavailable = append(c.unavailable, h.Node+" (for app "+app+")")
		case h.Node == except || h.Healthy() && !v.holdsSlot(v.Reports[h.Node], true):
			c.available[h.Zone]++
		default:
			c.unavailable = append(c.unavailable, h.Node)
		}
	}
	// A service may leave the registry while it restarts, or by crashing. Its zone is no smaller for that.
	for _, node := range v.unlisted() {
		r := v.Reports[node]
		app := v.neighbourOn(node)
		if v.holdsSlot(r, false) || app != "" || slices.Contains(v.Vanished, node) {
			c.size[r.Zone]++
			c.unavailable = append(c.unavailable, node)
		}
	}
	return c
}

// holdsSlot counts a live holder of any announcement. One that seems dead keeps its slot until the next
// announcement, since it confirms the slot before it goes on. Once it is committing it no longer asks,
// and may only have stalled. Then it keeps the slot until it reports again, or is no longer listed.
func (v *View) holdsSlot(r Report, listed bool) bool {
	return r.Working() || r.UsesSlot() && (v.isCurrent(r) || r.Committing && listed)
}

// HoldsSlot reports whether a host's slot counts against the limits.
func (v *View) HoldsSlot(node string) bool {
	r := v.Reports[node]
	if !r.Slot {
		return false
	}
	_, listed := v.Host(node)
	return v.holdsSlot(r, listed)
}

// neighbourOn returns the other app that holds a slot on a node, or "". A holder that seems dead counts only
// if it is committing. Otherwise one app's halted rollout would block the others until it was announced again.
func (v *View) neighbourOn(node string) string {
	for _, n := range v.Neighbours {
		if r := n.Reports[node]; r.Slot {
			_, listed := v.Host(node)
			if r.Working() || r.Committing && listed {
				return n.App
			}
		}
	}
	return ""
}

// take counts a healthy host as unavailable if the limits allow that. Otherwise it says why they do not.
func (c *capacity) take(h Host) (refusal string) {
	if app := c.lent[h.Node]; app != "" {
		return "app " + app + " is deploying on it"
	}
	if limit := c.rule.MaxUnavailable.Of(c.hosts); len(c.unavailable) >= limit {
		return fmt.Sprintf("max_unavailable is %d, and taken by %s", limit, table.Some(c.unavailable))
	}
	if refusal := c.zoneRefusal(h); refusal != "" {
		return refusal
	}
	c.available[h.Zone]--
	c.unavailable = append(c.unavailable, h.Node)
	return ""
}

func (c *capacity) zoneRefusal(h Host) string {
	available, least := c.available[h.Zone], zoneMinimum(c.rule, c.size[h.Zone])
	if available > least {
		return ""
	}
	return fmt.Sprintf("zone %s has %d available, and must keep %d", ZoneLabel(h.Zone), available, least)
}
