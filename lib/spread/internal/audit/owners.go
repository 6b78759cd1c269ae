package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
	"github.com/stretcher/stretcher/lib/spread/internal/placement"
)

// countedOwners lists the owners of the pods that a selector counts. Workloads with the
// same selector share one, so it includes the workload that is being audited.
type countedOwners struct {
	siblings shares // owners that spread over the same key themselves
	singles  bool   // none of them has more than one replica
	foreign  shares
	byDomain map[string]shares

	mover *cluster.Pod // the sibling to delete first, once one has been chosen
}

// shares is the number of counted pods of each owner.
type shares map[*cluster.Workload]int

func (a *Auditor) ownersOf(rule *placement.Rule) *countedOwners {
	if known := a.ownersByTally[rule.Tally]; known != nil {
		return known
	}
	owners := &countedOwners{siblings: shares{}, singles: true, foreign: shares{}, byDomain: map[string]shares{}}
	sameKey := func(c corev1.TopologySpreadConstraint) bool { return c.TopologyKey == rule.TopologyKey }
	for _, p := range rule.Tally.Pods {
		if slices.ContainsFunc(p.Owner.Spec.Constraints, sameKey) {
			owners.siblings[p.Owner]++
			owners.singles = owners.singles && p.Owner.Replicas <= 1
		} else {
			owners.foreign[p.Owner]++
		}
		domain, _ := a.domain(p.Node, rule)
		if owners.byDomain[domain] == nil {
			owners.byDomain[domain] = shares{}
		}
		owners.byDomain[domain][p.Owner]++
	}
	a.ownersByTally[rule.Tally] = owners
	return owners
}

func (p *countedOwners) hasStrangers(w *cluster.Workload) bool {
	return p.siblings.besides(w) > 0 || len(p.foreign) > 0
}

func (s shares) besides(w *cluster.Workload) int {
	if s[w] > 0 {
		return len(s) - 1
	}
	return len(s)
}

// describe names the owners other than w, those with the most pods first.
func (s shares) describe(w *cluster.Workload) string {
	const named, sorted = 3, 50
	others := s.besides(w)
	if others > sorted {
		return fmt.Sprintf("%d other owners", others)
	}
	var names []string
	for _, owner := range slices.SortedFunc(maps.Keys(s), func(a, b *cluster.Workload) int {
		return cmp.Or(s[b]-s[a], cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	}) {
		if owner != w && len(names) < named {
			names = append(names, fmt.Sprintf("%s (%d)", owner, s[owner]))
		}
	}
	if others > named {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), others-named)
	}
	return strings.Join(names, ", ")
}

// Strangers says whose pods a constraint counts in a domain, besides the workload's own.
func (r *Report) Strangers(c *Check, domain string) string {
	return c.owners.byDomain[domain].describe(r.Workload)
}
