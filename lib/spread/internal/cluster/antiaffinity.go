package cluster

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Term is a required anti-affinity term, resolved for the pod that carries it.
type Term struct {
	Key string // the topology key

	selector   labels.Selector
	namespaces []string
	selected   labels.Selector // further namespaces
	carriers   []*Pod
}

// Terms resolves the terms of a pod with this namespace and these labels.
func Terms(terms []corev1.PodAffinityTerm, namespace string, pod labels.Set) (resolved []*Term) {
	for _, t := range terms {
		selector, err := metav1.LabelSelectorAsSelector(t.LabelSelector)
		if err != nil {
			continue // the API server refuses such a pod
		}
		merge := func(keys []string, op selection.Operator) {
			for _, key := range keys {
				if r, err := labels.NewRequirement(key, op, []string{pod[key]}); err == nil && pod.Has(key) {
					selector = selector.Add(*r)
				}
			}
		}
		merge(t.MatchLabelKeys, selection.In)
		merge(t.MismatchLabelKeys, selection.NotIn)
		term := &Term{Key: t.TopologyKey, selector: selector, namespaces: t.Namespaces}
		term.selected, err = metav1.LabelSelectorAsSelector(t.NamespaceSelector)
		if err != nil {
			continue
		}
		if needsNamespaceLabels(t) {
			term.selected = labels.Everything() // the dump has no namespaces, so assume the worst
		}
		if len(t.Namespaces) == 0 && t.NamespaceSelector == nil {
			term.namespaces = []string{namespace}
		}
		resolved = append(resolved, term)
	}
	return resolved
}

// needsNamespaceLabels reports whether a term selects namespaces by anything but their names.
func needsNamespaceLabels(t corev1.PodAffinityTerm) bool {
	selector, err := metav1.LabelSelectorAsSelector(t.NamespaceSelector)
	if err != nil {
		return false
	}
	requirements, _ := selector.Requirements()
	return slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return r.Key() != corev1.LabelMetadataName
	})
}

func (t *Term) covers(namespace string) bool {
	return slices.Contains(t.namespaces, namespace) ||
		t.selected.Matches(labels.Set{corev1.LabelMetadataName: namespace})
}

// Matches reports whether the term keeps its carrier away from such a pod.
func (t *Term) Matches(namespace string, pod labels.Set) bool {
	return t.selector.Matches(pod) && t.covers(namespace)
}

// indexTerm files a term under a label that it requires, or else under the empty label.
func (c *Cluster) indexTerm(t *Term) {
	requirements, _ := t.selector.Requirements()
	for _, r := range requirements {
		if op := r.Operator(); op == selection.Equals || op == selection.In {
			for _, value := range r.Values().List() {
				l := label{key: r.Key(), value: value}
				c.terms[l] = append(c.terms[l], t)
			}
			return
		}
	}
	c.terms[label{}] = append(c.terms[label{}], t)
}

// Conflicts yields each pod that an incoming one must keep away from, with the topology key:
// first by the incoming pod's own terms, and then by the terms of the others.
func (c *Cluster) Conflicts(namespace string, pod labels.Set, own []*Term) iter.Seq2[*Pod, string] {
	return func(yield func(*Pod, string) bool) {
		for _, t := range own {
			for _, other := range c.namespaces {
				if !t.covers(other) {
					continue
				}
				for p := range c.Select(other, t.selector) {
					if !yield(p, t.Key) {
						return
					}
				}
			}
		}
		if len(c.terms) == 0 {
			return
		}
		terms := slices.Clone(c.terms[label{}])
		for key, value := range pod {
			terms = append(terms, c.terms[label{key: key, value: value}]...)
		}
		for _, t := range terms {
			if !t.Matches(namespace, pod) {
				continue
			}
			for _, p := range t.carriers {
				if !yield(p, t.Key) {
					return
				}
			}
		}
	}
}

// addTerms notes a pod's anti-affinity. The pods of one revision share their terms.
func (c *Cluster) addTerms(p *Pod, known map[termsKey][]*Term) {
	if p.antiAffinity == nil {
		return
	}
	key := termsKey{p.antiAffinity, p.namespace, p.Labels.String()}
	terms, ok := known[key]
	if !ok {
		terms = Terms(*p.antiAffinity, p.namespace, p.Labels)
		known[key] = terms
		for _, t := range terms {
			c.indexTerm(t)
		}
	}
	for _, t := range terms {
		t.carriers = append(t.carriers, p)
	}
}

type termsKey struct {
	terms             *[]corev1.PodAffinityTerm
	namespace, labels string
}
