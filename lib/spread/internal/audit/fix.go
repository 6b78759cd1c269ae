package audit

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
	"github.com/stretcher/stretcher/lib/spread/internal/placement"
)

// fix returns the corrected constraint, and the kinds of finding that the correction resolves.
func (r *Report) fix(c *Check) (fixed corev1.TopologySpreadConstraint, cured []Kind) {
	fixed = *c.DeepCopy()
	hash, needsHash := r.RevisionKey(), c.found(CrossRevision)
	if c.found(DeadSelector) || c.found(Pooled, ForeignPod) && !r.alone(c) {
		start := fixed.LabelSelector
		if c.found(DeadSelector) {
			start = &metav1.LabelSelector{MatchLabels: maps.Clone(r.Selector)}
		}
		selector := r.isolate(start)
		byHash := selector == nil && r.hashIsolates(start)
		if byHash {
			selector = start
		}
		if selector != nil {
			fixed.LabelSelector, cured = selector, []Kind{DeadSelector, Pooled, ForeignPod}
			fixed.MatchLabelKeys = slices.DeleteFunc(fixed.MatchLabelKeys, func(key string) bool {
				return placement.Mentions(selector, key)
			})
			needsHash = needsHash || byHash || r.Surges()
		}
	}
	if needsHash && !placement.Mentions(fixed.LabelSelector, hash) {
		cured = append(cured, CrossRevision)
		if !slices.Contains(fixed.MatchLabelKeys, hash) {
			fixed.MatchLabelKeys = append(fixed.MatchLabelKeys, hash)
		}
	}
	if c.found(BlockedDomain) && !c.TooFewDomains() && slices.ContainsFunc(c.holding(), c.ClosedForGood) {
		honor(&fixed)
		cured = append(cured, BlockedDomain)
	}
	return fixed, cured
}

// hashIsolates reports whether adding the revision's hash to a selector would exclude all other workloads' pods.
func (r *Report) hashIsolates(s *metav1.LabelSelector) bool {
	hash := r.RevisionKey()
	if hash == "" || placement.Mentions(s, hash) {
		return false
	}
	constraint := corev1.TopologySpreadConstraint{LabelSelector: s, MatchLabelKeys: []string{hash}}
	selector, err := placement.Selector(constraint, r.next)
	return err == nil && selector.Matches(r.next) && r.stranger(selector) == nil
}

// rolledLabels returns the labels that pods would have after a patch, which starts a new revision.
func (r *Report) rolledLabels() labels.Set {
	if r.RevisionKey() == "" {
		return r.next
	}
	return labels.Merge(r.next, labels.Set{r.RevisionKey(): "patched"})
}

// isolate narrows a selector until it selects this workload alone, or returns nil.
func (r *Report) isolate(start *metav1.LabelSelector) *metav1.LabelSelector {
	with := func(s *metav1.LabelSelector, key string) *metav1.LabelSelector {
		s = s.DeepCopy()
		s.MatchLabels = labels.Merge(s.MatchLabels, labels.Set{key: r.Template[key]})
		return s
	}
	stranger := func(s *metav1.LabelSelector) *cluster.Pod {
		selector, _ := metav1.LabelSelectorAsSelector(s) // checked below, and only narrowed by labels that pods carry
		if selector == nil {
			return nil
		}
		return r.stranger(selector)
	}
	keys := r.ownKeys()
	s := start.DeepCopy()
	if len(s.MatchLabels)+len(s.MatchExpressions) == 0 {
		if len(keys) == 0 {
			return nil
		}
		s = with(s, keys[0])
	}
	if stranger(s) != nil {
		suffices := func(key string) bool { return !changeable(key) && stranger(with(s, key)) == nil }
		if i := slices.IndexFunc(keys, suffices); i >= 0 {
			s = with(s, keys[i])
		}
	}
	// If no single label is enough, add one requirement for each foreign pod that still matches.
	for p := stranger(s); p != nil; p = stranger(s) {
		differs := slices.IndexFunc(keys, func(key string) bool { return r.differsFromTemplate(p, key) })
		switch extra := r.extraKey(p); {
		case differs >= 0 && (extra == "" || !changeable(keys[differs])):
			s = with(s, keys[differs])
		case extra != "":
			absent := metav1.LabelSelectorRequirement{Key: extra, Operator: metav1.LabelSelectorOpDoesNotExist}
			s.MatchExpressions = append(s.MatchExpressions, absent)
		default:
			return nil
		}
	}
	if selector, err := metav1.LabelSelectorAsSelector(s); err != nil || !selector.Matches(r.rolledLabels()) {
		return nil
	}
	return s
}

// stranger returns a pod of another owner that a selector matches, bound or not.
func (r *Report) stranger(selector labels.Selector) *cluster.Pod {
	for p := range r.auditor.cluster.Select(r.Namespace, selector) {
		if p.Owner != r.Workload {
			return p
		}
	}
	return nil
}

// differsFromTemplate reports whether a pod lacks a label of the template, or has another value for it.
func (r *Report) differsFromTemplate(p *cluster.Pod, key string) bool {
	return !p.Labels.Has(key) || p.Labels[key] != r.Template[key]
}

// ownKeys returns the labels of the template that all live pods carry, the least likely to change first.
func (r *Report) ownKeys() []string {
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(r.Template)), func(key string) bool {
		differs := func(p *cluster.Pod) bool { return r.differsFromTemplate(p, key) }
		return generated(key) || slices.ContainsFunc(r.Pods, differs)
	})
	slices.SortFunc(keys, r.compareKeys)
	return keys
}

// extraKey returns a label that another workload's pod has and no pod of this workload has, or "".
func (r *Report) extraKey(stranger *cluster.Pod) string {
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(stranger.Labels)), func(key string) bool {
		return r.next.Has(key) || r.Kind == cluster.StatefulSet && ordinal(key) ||
			slices.ContainsFunc(r.Pods, func(p *cluster.Pod) bool { return p.Labels.Has(key) })
	})
	if len(keys) == 0 {
		return ""
	}
	return slices.MinFunc(keys, r.compareKeys)
}

// compareKeys prefers the labels of the workload's own selector, which cannot change.
func (r *Report) compareKeys(a, b string) int {
	rank := func(key string) int {
		switch _, selected := r.Selector[key]; {
		case selected:
			return 0
		case generated(key) || changeable(key):
			return 2
		}
		return 1
	}
	return cmp.Or(rank(a)-rank(b), strings.Compare(a, b))
}

func generated(key string) bool {
	return strings.HasSuffix(key, cluster.TemplateHash) || key == cluster.RevisionHash ||
		strings.HasSuffix(key, "controller-uid")
}

// ordinal reports whether a StatefulSet gives each of its pods the label.
func ordinal(key string) bool {
	return key == "statefulset.kubernetes.io/pod-name" || key == "apps.kubernetes.io/pod-index"
}

// changeable guesses whether a label's value changes from release to release.
func changeable(key string) bool {
	return slices.ContainsFunc([]string{"version", "chart", "hash", "checksum", "revision", "commit", "build"},
		func(word string) bool { return strings.Contains(key, word) })
}
