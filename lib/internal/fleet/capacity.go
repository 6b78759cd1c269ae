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

	unavailable     []string       // unhealthy, or holding a slot
	size, available map[string]int // by zone
}

func (v *View) capacity() *capacity {
	c := &capacity{rule: v.Announcement.Rollout, hosts: len(v.Hosts)}
	c.size, c.available = map[string]int{}, map[string]int{}
	for _, h := range v.Hosts {
		c.size[h.Zone]++
		if h.Healthy() && !v.holdsSlot(v.Reports[h.Node]) {
			c.available[h.Zone]++
		} else {
			c.unavailable = append(c.unavailable, h.Node)
		}
	}
	// A service may leave the registry while it restarts, or by crashing. Its zone is no smaller for that.
	for _, node := range v.unlisted() {
		r := v.Reports[node]
		if v.holdsSlot(r) || slices.Contains(v.Vanished, node) {
			c.size[r.Zone]++
			c.unavailable = append(c.unavailable, node)
		}
	}
	return c
}

// holdsSlot counts a live holder of any announcement. A dead one keeps its slot until the next announcement.
func (v *View) holdsSlot(r Report) bool { return r.Working() || r.Slot && v.isCurrent(r) }

// take counts a healthy host as unavailable if the limits allow that. Otherwise it says why they do not.
func (c *capacity) take(h Host) (refusal string) {
	limit, least := c.rule.MaxUnavailable.Of(c.hosts), zoneMinimum(c.rule, c.size[h.Zone])
	switch {
	case len(c.unavailable) >= limit:
		return fmt.Sprintf("max_unavailable is %d, and taken by %s", limit, table.Some(c.unavailable))
	case c.available[h.Zone] <= least:
		return fmt.Sprintf("zone %s has %d available, and must keep %d", ZoneLabel(h.Zone), c.available[h.Zone], least)
	}
	c.available[h.Zone]--
	c.unavailable = append(c.unavailable, h.Node)
	return ""
}
