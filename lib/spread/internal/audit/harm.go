package audit

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/spread/internal/placement"
)

// outage is a temporary state in which no pod should be moved: it would land badly, and have to move again.
type outage struct {
	what   string // "" if there is none
	places string // whose return ends it
	unsaid bool   // no finding or note of a constraint names it
}

// topology is the domains of one key, as the workload's pods can use them.
type topology struct {
	key string
	*placement.View
}

// topologies returns those that advice must not harm: each constraint's, except hosts, which come and go,
// and the zones, even if no constraint is about them.
func (r *Report) topologies() (all []topology) {
	for _, c := range r.Checks {
		if c.TopologyKey != corev1.LabelHostname {
			all = append(all, topology{c.TopologyKey, c.View})
		}
	}
	if !r.constrains(corev1.LabelTopologyZone) {
		all = append(all, topology{corev1.LabelTopologyZone, r.auditor.scheduler.Zones(r.Spec)})
	}
	return all
}

func (r *Report) constrains(key string) bool {
	return slices.ContainsFunc(r.Checks, func(c *Check) bool { return c.TopologyKey == key })
}

func (r *Report) findOutage() outage {
	of := func(v *placement.View) outage {
		away := v.Away()
		return outage{what: "no pod can go to " + v.DescribeClosed(away), places: table.Some(away)}
	}
	for _, t := range r.topologies() {
		if t.Away() != nil {
			o := of(t.View)
			o.unsaid = !r.constrains(t.key)
			return o
		}
	}
	for _, c := range r.Checks {
		if c.Away() != nil && c.found(BlockedDomain) && !slices.ContainsFunc(c.holding(), c.ClosedForGood) {
			return of(c.View)
		}
	}
	down := table.Some(r.incoming.ToleratedDownNodes())
	if down == "" {
		return outage{}
	}
	return outage{"its pods tolerate nodes that are down, so a new one could be sent to " + down, down, true}
}

// emptied says which domains with pods a rollout would leave for good, or returns "". harmful is set if
// the pods would end in one domain, or in fewer than now for the sake of a mere risk.
func (r *Report) emptied() (what string, harmful bool) {
	for _, t := range r.topologies() {
		used := map[string]bool{}
		for _, p := range r.Pods {
			if domain, ok := r.auditor.label(p.Node, t.key); ok {
				used[domain] = true
			}
		}
		lost := slices.DeleteFunc(slices.Sorted(maps.Keys(used)), t.IsOpen)
		if len(lost) == 0 {
			continue
		}
		what = "its rollout moves the pods out of " + t.DescribeClosed(lost)
		after := min(t.Open(), r.Replicas)
		if after < len(used) && (after == 1 || r.Severity() == Risk) {
			return what + ", and leaves them in " + table.Count(after, "domain"), true
		}
	}
	return what, false
}

// unbalanced returns the key of a constraint besides c whose skew grows past maxSkew if the moves are made.
func (r *Report) unbalanced(c *Check, moves []move) string {
	for _, other := range r.Checks {
		if other == c {
			continue
		}
		own := maps.Clone(other.Own)
		for _, m := range moves {
			if from, ok := r.auditor.domain(m.pod.Node, other.Rule); ok {
				own[from]--
			}
			if to, ok := r.auditor.domain(m.to, other.Rule); ok {
				own[to]++
			}
		}
		maps.DeleteFunc(own, func(_ string, n int) bool { return n == 0 })
		if other.skewOf(own) > max(other.skewOf(other.Own), int(other.MaxSkew)) {
			return other.TopologyKey
		}
	}
	return ""
}
