// Package placement says which nodes the Kubernetes scheduler would accept for a
// pod, by spread constraints, node affinity, required pod anti-affinity, taints
// and cordons, and plays rollouts by these rules.
package placement

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
)

// Scheduler simulates placement in one cluster. It caches the results that workloads share.
type Scheduler struct {
	cluster  *cluster.Cluster
	nodes    []*corev1.Node
	usable   map[string]*usableNodes
	tallies  map[tallyKey]*Tally
	original *Scheduler // set by Cordoned: the scheduler that this one is a changed copy of
	spent    int        // the work of its searches so far
}

type tallyKey struct {
	view                *View
	namespace, selector string
}

// New returns the scheduler of a cluster.
func New(c *cluster.Cluster) *Scheduler {
	return &Scheduler{cluster: c, nodes: c.Nodes, usable: map[string]*usableNodes{}, tallies: map[tallyKey]*Tally{}}
}

// Cordoned returns a copy of the scheduler in which these nodes are cordoned, or uncordoned.
func (s *Scheduler) Cordoned(cordoned bool, nodes ...int) *Scheduler {
	changed := New(s.cluster)
	changed.nodes, changed.original, changed.spent = slices.Clone(s.nodes), s, s.spent
	for _, n := range nodes {
		changed.nodes[n] = withCordon(s.nodes[n], cordoned)
	}
	return changed
}

func withCordon(node *corev1.Node, cordoned bool) *corev1.Node {
	node, taint := node.DeepCopy(), cordonTaint()
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == taint.Key })
	node.Spec.Unschedulable = cordoned
	if cordoned {
		node.Spec.Taints = append(node.Spec.Taints, taint)
	}
	return node
}

// SuitsUncordoned reports whether a node could take a pod if it were not cordoned.
func SuitsUncordoned(node *corev1.Node, spec cluster.PodSpec) bool {
	return len(findUsableNodes([]*corev1.Node{withCordon(node, false)}, spec).sites) > 0
}

// Incoming is a pod that waits for a node. Add and Remove simulate changes
// to the pods that its constraints count, without changing the cluster.
type Incoming struct {
	Rules []*Rule

	nodes     []*corev1.Node
	scheduler *Scheduler
	usable    *usableNodes
	labels    labels.Set
	conflicts conflicts
	modified  bool
}

// Incoming applies a spec's constraints to a pod with these labels.
func (s *Scheduler) Incoming(namespace string, pod labels.Set, spec cluster.PodSpec) *Incoming {
	t := s.usableNodes(spec)
	in := &Incoming{nodes: s.nodes, scheduler: s, usable: t, labels: pod, conflicts: s.conflicts(namespace, pod, spec)}
	for i, c := range spec.Constraints {
		selector, err := Selector(c, pod)
		r := &Rule{
			TopologySpreadConstraint: c, View: t.views[i], Selector: selector, Self: selector.Matches(pod),
			Rejected: cmp.Or(err, validate(c, spec.Constraints[:i])),
		}
		// A cordon seldom changes which nodes are eligible, so reuse the count: a large pool is slow to count.
		counter, view := s, r.View
		if s.original != nil {
			if before := s.original.usableNodes(spec).views[i]; slices.Equal(before.eligible, view.eligible) {
				counter, view = s.original, before
			}
		}
		r.Tally = counter.tally(view, namespace, r)
		r.Counts, r.least = r.Tally.counts, r.Minimum(r.Tally.counts)
		in.Rules = append(in.Rules, r)
	}
	return in
}

func (s *Scheduler) usableNodes(spec cluster.PodSpec) *usableNodes {
	key := usableNodesKey(spec)
	if s.usable[key] == nil {
		s.usable[key] = findUsableNodes(s.nodes, spec)
	}
	return s.usable[key]
}

// Zones says which zones can take a pod, whatever its constraints.
func (s *Scheduler) Zones(spec cluster.PodSpec) *View {
	spec.Constraints = []corev1.TopologySpreadConstraint{{TopologyKey: corev1.LabelTopologyZone}}
	return s.usableNodes(spec).views[0]
}

func (s *Scheduler) tally(view *View, namespace string, r *Rule) *Tally {
	key := tallyKey{view, namespace, r.Selector.String()}
	if t := s.tallies[key]; t != nil {
		return t
	}
	t := &Tally{counts: map[string]int{}}
	if !r.Selector.Empty() {
		for p := range s.cluster.Select(namespace, r.Selector) {
			if p.Node != cluster.Unbound && r.eligible[p.Node] {
				t.Pods = append(t.Pods, p)
				t.counts[s.nodes[p.Node].Labels[r.TopologyKey]]++
			}
		}
	}
	s.tallies[key] = t
	return t
}

// Rejected reports whether the API server would refuse to create the pod.
func (in *Incoming) Rejected() bool {
	return slices.ContainsFunc(in.Rules, func(r *Rule) bool { return r.Rejected != nil })
}

// Feasible yields the nodes that the scheduler would accept. Of the nodes that are in
// the same domain for every constraint, it yields only the first, unless anti-affinity applies.
func (in *Incoming) Feasible() iter.Seq[int] {
	return func(yield func(int) bool) {
		if in.Rejected() {
			return
		}
		nodes := in.usable.sites
		if in.conflicts.keys != nil {
			nodes = in.usable.nodes
		}
		for _, n := range nodes {
			if in.accepts(n) && !yield(n) {
				return
			}
		}
	}
}

func (in *Incoming) accepts(node int) bool {
	return in.spreads(node) && !in.conflicts.forbid(in.nodes[node].Labels)
}

// spreads reports whether the hard constraints admit the pod to a node.
func (in *Incoming) spreads(node int) bool {
	return !slices.ContainsFunc(in.Rules, func(r *Rule) bool {
		return r.Hard() && !r.Admits(in.nodes[node].Labels[r.TopologyKey])
	})
}

// Obstacle says why a pod that is stuck has no node.
func (in *Incoming) Obstacle() string {
	switch {
	case in.Rejected():
		return "the API server refuses the pod"
	case len(in.usable.nodes) == 0:
		return "taints, cordons or node labels rule out every node"
	case in.Barred():
		return "required pod anti-affinity rules out every node"
	case slices.ContainsFunc(in.usable.nodes, in.spreads):
		return "required pod anti-affinity rules out every node that maxSkew allows"
	}
	return "every node that could take the pod would exceed maxSkew"
}

// Stuck reports whether no node would be accepted.
func (in *Incoming) Stuck() bool {
	for range in.Feasible() {
		return false
	}
	return true
}

// Add simulates that a pod like the incoming one has been bound to a node.
func (in *Incoming) Add(node int) { in.change(in.labels, in.conflicts.own, node, 1) }

// Remove simulates that a pod has been deleted.
func (in *Incoming) Remove(p *cluster.Pod) { in.change(p.Labels, in.conflicts.with[p], p.Node, -1) }

// change adds or removes a pod that has these labels, and conflicts with the incoming one over these keys.
func (in *Incoming) change(pod labels.Set, keys []string, node, by int) {
	if node == cluster.Unbound {
		return
	}
	in.conflicts.bar(in.nodes[node].Labels, keys, by)
	for _, r := range in.Rules {
		if !r.Hard() {
			continue // it filters nothing
		}
		if !in.modified {
			r.Counts = maps.Clone(r.Counts)
		}
		if r.counts(pod, node) {
			domain := in.nodes[node].Labels[r.TopologyKey]
			r.Counts[domain] += by
			if r.Counts[domain] == 0 {
				delete(r.Counts, domain)
			}
			r.least = r.Minimum(r.Counts)
		}
	}
	in.modified = true
}
