package placement

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
)

// domain is a topology key with a value.
type domain struct{ key, value string }

// conflicts is what required pod anti-affinity, in either direction, forbids an incoming pod.
type conflicts struct {
	keys   []string                  // all that are involved, sorted
	own    []string                  // those over which it keeps away from pods like itself
	with   map[*cluster.Pod][]string // those over which it keeps away from each bound pod
	barred map[domain]int            // how many pods keep it out
}

func (s *Scheduler) conflicts(namespace string, pod labels.Set, spec cluster.PodSpec) conflicts {
	var c conflicts
	involve := func(key string) {
		if c.keys == nil {
			c.with, c.barred = map[*cluster.Pod][]string{}, map[domain]int{}
		}
		if i, found := slices.BinarySearch(c.keys, key); !found {
			c.keys = slices.Insert(c.keys, i, key)
		}
	}
	terms := cluster.Terms(spec.AntiAffinity(), namespace, pod)
	for _, t := range terms {
		if t.Matches(namespace, pod) {
			involve(t.Key)
			c.own = append(c.own, t.Key)
		}
	}
	for p, key := range s.cluster.Conflicts(namespace, pod, terms) {
		if p.Node != cluster.Unbound && !slices.Contains(c.with[p], key) {
			involve(key)
			c.with[p] = append(c.with[p], key)
			c.bar(s.nodes[p.Node].Labels, []string{key}, 1)
		}
	}
	return c
}

// bar adds to the number of pods that keep the incoming one out of a node's domains.
func (c *conflicts) bar(node map[string]string, keys []string, by int) {
	for _, key := range keys {
		if value, ok := node[key]; ok {
			c.barred[domain{key, value}] += by
		}
	}
}

// Barred reports whether anti-affinity keeps the pod off every node that could take it, whatever its constraints.
func (in *Incoming) Barred() bool {
	free := func(n int) bool { return !in.conflicts.forbid(in.nodes[n].Labels) }
	return len(in.usable.nodes) > 0 && !slices.ContainsFunc(in.usable.nodes, free)
}

// ConfinedTo returns the only domain that anti-affinity with other workloads leaves to a workload's pods, or "".
func (in *Incoming) ConfinedTo(w *cluster.Workload, topologyKey string) (only string) {
	others := conflicts{keys: in.conflicts.keys, barred: map[domain]int{}}
	for p, keys := range in.conflicts.with {
		if p.Owner != w {
			others.bar(in.nodes[p.Node].Labels, keys, 1)
		}
	}
	if len(others.barred) == 0 {
		return ""
	}
	for _, n := range in.usable.nodes {
		switch node := in.nodes[n].Labels; {
		case others.forbid(node):
		case only != "" && only != node[topologyKey]:
			return ""
		default:
			only = node[topologyKey]
		}
	}
	return only
}

func (c *conflicts) forbid(node map[string]string) bool {
	return slices.ContainsFunc(c.keys, func(key string) bool {
		value, ok := node[key]
		return ok && c.barred[domain{key, value}] > 0
	})
}
