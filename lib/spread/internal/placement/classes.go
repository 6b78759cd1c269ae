package placement

import (
	"slices"
	"strings"
)

// classes groups the usable nodes that no rule tells apart while they are empty,
// so that a simulation need try only one of each group.
type classes struct {
	members [][]int
	of      map[int]int // by usable node
	perNode bool        // a key gives each node a domain of its own, as the host name does
}

// classes returns the classes for the keys of the pod's hard constraints and its anti-affinity.
func (in *Incoming) classes() *classes {
	keys := slices.Clone(in.conflicts.keys)
	for _, r := range in.Rules {
		if r.Hard() {
			keys = append(keys, r.TopologyKey)
		}
	}
	name := strings.Join(keys, "\x00")
	if known := in.usable.classes[name]; known != nil {
		return known
	}
	shared := slices.DeleteFunc(slices.Clone(keys), in.isPerNode)
	c := &classes{of: map[int]int{}, perNode: len(shared) < len(keys)}
	index := map[string]int{}
	for _, n := range in.usable.nodes {
		var domains strings.Builder
		for _, key := range shared {
			if value, ok := in.nodes[n].Labels[key]; ok {
				domains.WriteString("=" + value)
			}
			domains.WriteByte(0)
		}
		i, ok := index[domains.String()]
		if !ok {
			i, index[domains.String()], c.members = len(c.members), len(c.members), append(c.members, nil)
		}
		c.members[i], c.of[n] = append(c.members[i], n), i
	}
	in.usable.classes[name] = c
	return c
}

// isPerNode reports whether every usable node has a label, and no two nodes have the same value.
func (in *Incoming) isPerNode(key string) bool {
	seen := map[string]bool{}
	for n, node := range in.nodes {
		value, ok := node.Labels[key]
		if _, usable := slices.BinarySearch(in.usable.nodes, n); ok && seen[value] || !ok && usable {
			return false
		}
		seen[value] = seen[value] || ok
	}
	return true
}
