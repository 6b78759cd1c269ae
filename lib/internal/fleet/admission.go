package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/job"
)

// Decision says which waiting hosts may have a slot now, and why the others may not.
type Decision struct {
	Halt   string // why the rollout is halted, or must be
	Grants []Grant
	Waits  map[string]string // by node: why each other waiter waits
	// Baking says that the canaries are done and healthy, and only time has to pass, or an approval to come.
	Baking bool
	// Blockers are unavailable hosts that leave no room to go on, while no deploy is under way.
	Blockers []string
}

// Decide grants as many slots as the limits allow. The announcement must have a rollout.
func (v *View) Decide() Decision {
	d := Decision{Halt: v.haltReason(), Waits: map[string]string{}}
	wait := "not in the catalog as an instance of " + v.Population.String() // unless admit finds it there
	if d.Halt != "" {
		wait = "the rollout is halted"
	}
	for node, r := range v.Reports {
		if v.isWaiting(r) {
			d.Waits[node] = wait
		}
	}
	if d.Halt == "" {
		v.admit(&d)
	}
	return d
}

// haltReason says why no further host may start, or returns "".
func (v *View) haltReason() string {
	an := v.Announcement
	if reason := cmp.Or(v.onceHalt(), an.Halted); reason != "" || an.Rollout == nil {
		return reason
	}
	return v.tooManyFailures()
}

// Why a host may not have a slot, or use one.
const (
	waitDead     = "Consul takes it for dead"
	waitCanaries = "the canaries go first"
	waitApproval = "waits for an approval"
)

func (v *View) admit(d *Decision) {
	room, canaries, anyHealthy := v.capacity(""), v.canaries(), v.anyHealthy()
	unproven := v.Announcement.CanariesOnly()
	d.Baking = unproven && canaries.baking()
	full := false
	for _, h := range v.queue() {
		// A host that is down costs nothing to deploy. While others are up, its failure is no news.
		g := Grant{Node: h.Node, Zone: h.Zone, Canary: unproven, Excused: !h.Healthy() && anyHealthy}
		// A host in maintenance proves nothing, so it is a canary only if no other can be.
		useless := h.Parked && anyHealthy
		var refusal string
		switch {
		case h.Dead:
			refusal = waitDead
		case v.Orders.IsHeld(h.Node):
			refusal = "it is held"
		case v.StartsPaused(), d.Baking && v.Announcement.Rollout.Manual:
			refusal = waitApproval
		case d.Baking:
			refusal = "the canaries are baking"
		case unproven && useless && canaries.wanted > 0, unproven && canaries.have >= max(canaries.wanted, 1):
			refusal = waitCanaries
		case h.Healthy() || room.lent[h.Node] != "":
			refusal = room.take(h)
			full = full || refusal != ""
		}
		if refusal != "" {
			d.Waits[h.Node] = refusal
			continue
		}
		delete(d.Waits, h.Node)
		d.Grants = append(d.Grants, g)
		canaries.have++
	}
	if full && len(d.Grants) == 0 && !v.anyWorking() {
		d.Blockers = room.unavailable
	}
}

func (v *View) isCurrent(r Report) bool {
	return v.Announcement != nil && r.Announcement == v.Announcement.ID
}

func (v *View) isWaiting(r Report) bool {
	return v.isCurrent(r) && r.Phase == Waiting && r.Lease != "" && !r.Slot
}

func (v *View) anyHealthy() bool { return slices.ContainsFunc(v.Hosts, Host.Healthy) }

func (v *View) anyWorking() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(v.Reports)), Report.Working) ||
		slices.ContainsFunc(v.Neighbours, func(n Neighbour) bool { return n.anyWorking() })
}

// queue returns the waiters in the order of admission: those that are down, then one from
// each zone in turn, and last the leader, so that it can go on granting slots.
func (v *View) queue() []Host {
	var waiters []Host
	rank, queued := map[string]int{}, map[string]int{}
	for _, h := range slices.Backward(v.Hosts) {
		r := v.Reports[h.Node]
		if !v.isWaiting(r) {
			continue
		}
		waiters = append(waiters, h)
		switch {
		case !h.Healthy():
			rank[h.Node] = len(v.Hosts) + 1
		case v.waitsWithRelease(r):
			rank[h.Node] = len(v.Hosts)
		case r.Lease != v.Leader: // the zone with the longest queue needs the most turns
			queued[h.Zone]++
			rank[h.Node] = queued[h.Zone]
		}
	}
	slices.SortFunc(waiters, func(a, b Host) int {
		return cmp.Or(cmp.Compare(rank[b.Node], rank[a.Node]), cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.Node, b.Node))
	})
	return waiters
}

// tooManyFailures names the failures that count against the release, if there are more than max_failures.
func (v *View) tooManyFailures() string {
	hosts := map[string]Host{}
	for _, h := range v.Hosts {
		hosts[h.Node] = h
	}
	anyHealthy := v.anyHealthy()
	var failures []string
	for _, node := range slices.Sorted(maps.Keys(v.Reports)) {
		r := v.Reports[node].Checked()
		h, listed := hosts[node]
		baking := !v.Announcement.Baked && (r.Canary && !r.Slot && r.Status == job.Deployed || v.isCanaryAgain(r))
		switch {
		case !v.isCurrent(r), v.Orders.IsHeld(node) && !r.Admitted && !r.Crashed:
		case r.Crashed, r.Lost() && !r.Excused:
			failures = append(failures, node+" died while deploying")
		case r.Excused:
		case r.Failed() && (r.Admitted || listed && (h.Healthy() || !anyHealthy)):
			failures = append(failures, node+" failed")
		case baking && (h.Failing || !listed) && v.neighbourOn(node) == "":
			failures = append(failures, "canary "+node+" did not stay healthy")
		}
	}
	most := v.Announcement.Rollout.MaxFailures
	if len(failures) <= most {
		return ""
	}
	return fmt.Sprintf("%s (max_failures is %d)", table.Some(failures), most)
}
