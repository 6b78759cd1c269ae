package placement

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
)

// Rule is a constraint as it applies to one incoming pod.
type Rule struct {
	corev1.TopologySpreadConstraint
	*View
	Selector labels.Selector // with matchLabelKeys merged in
	Self     bool            // the pod matches it
	Rejected error           // why the API server would refuse the pod
	Tally    *Tally
	Counts   map[string]int // by domain, without zeros; Incoming.Add and Remove change that of a hard rule

	least int
}

// Tally is what a selector counts in the cluster as it was read. Rules share it.
type Tally struct {
	Pods   []*cluster.Pod
	counts map[string]int
}

// IsHard reports whether a constraint filters nodes, and does not only score them.
func IsHard(c corev1.TopologySpreadConstraint) bool {
	return c.WhenUnsatisfiable != corev1.ScheduleAnyway
}

// Hard is IsHard of the rule's constraint.
func (r *Rule) Hard() bool { return IsHard(r.TopologySpreadConstraint) }

// Minimum is the least of counts over the eligible domains, or 0 if they are fewer than minDomains.
func (r *Rule) Minimum(counts map[string]int) int {
	if len(r.Domains) == 0 || len(counts) < len(r.Domains) || r.TooFewDomains() {
		return 0
	}
	least := counts[r.Domains[0]]
	for _, domain := range r.Domains {
		least = min(least, counts[domain])
	}
	return least
}

// TooFewDomains reports whether the eligible domains are fewer than minDomains.
func (r *Rule) TooFewDomains() bool {
	return r.MinDomains != nil && len(r.Domains) < int(*r.MinDomains)
}

// Admits reports whether one more pod in a domain stays within maxSkew.
func (r *Rule) Admits(domain string) bool {
	count := r.Counts[domain]
	if r.Self {
		count++
	}
	return count-r.least <= int(r.MaxSkew)
}

// counts reports whether the rule counts a pod. An empty selector matches all, yet counts none.
func (r *Rule) counts(pod labels.Set, node int) bool {
	return node != cluster.Unbound && r.eligible[node] && !r.Selector.Empty() && r.Selector.Matches(pod)
}

// Selector is what a constraint selects for a pod with these labels.
func Selector(c corev1.TopologySpreadConstraint, pod labels.Set) (labels.Selector, error) {
	selector, err := metav1.LabelSelectorAsSelector(c.LabelSelector)
	if err != nil {
		return labels.Nothing(), err
	}
	for _, key := range c.MatchLabelKeys {
		value, ok := pod[key]
		if !ok {
			continue
		}
		same, err := labels.NewRequirement(key, selection.In, []string{value})
		if err != nil {
			return labels.Nothing(), err
		}
		selector = selector.Add(*same)
	}
	return selector, nil
}

// Mentions reports whether a selector says anything about a label.
func Mentions(s *metav1.LabelSelector, key string) bool {
	if s == nil {
		return false
	}
	_, ok := s.MatchLabels[key]
	return ok || slices.ContainsFunc(s.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool {
		return e.Key == key
	})
}

// validate applies the API server's checks to a constraint. others are the constraints before it in the spec.
func validate(c corev1.TopologySpreadConstraint, others []corev1.TopologySpreadConstraint) error {
	switch {
	case c.MaxSkew < 1:
		return errors.New("maxSkew is not positive")
	case c.LabelSelector == nil && len(c.MatchLabelKeys) > 0:
		return errors.New("matchLabelKeys is set without a labelSelector")
	case c.MinDomains != nil && !IsHard(c):
		return errors.New("minDomains is set with ScheduleAnyway")
	}
	for _, key := range c.MatchLabelKeys {
		if Mentions(c.LabelSelector, key) {
			return fmt.Errorf("%s is in both matchLabelKeys and labelSelector", key)
		}
	}
	for _, other := range others {
		if other.TopologyKey == c.TopologyKey && IsHard(other) == IsHard(c) {
			return errors.New("another constraint has the same topologyKey and whenUnsatisfiable")
		}
	}
	return nil
}
