package placement

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
)

// usableNodes says which nodes and domains a pod spec can use. It does not depend on any
// selector, so most workloads share one, and it is computed only once for them.
type usableNodes struct {
	views []*View // one for each constraint
	nodes []int   // those that can take the pod
	sites []int   // of them, one for each combination of domains

	away []string // the nodes that are closed to the pod for the time being
	down []string // the nodes that can take it, though it would not start there

	classes  map[string]*classes
	outcomes map[string]Outcome
}

// View says which nodes and domains are eligible for one constraint.
type View struct {
	Domains []string // the eligible ones, sorted
	Blocked []string // those of them in which no node can take the pod
	LeftOut []string // the domains, eligible or not, that only taints keep the pod out of
	Missing []string // the topology keys that this constraint needs, and that no node of the pod's choice has

	eligible []bool             // by node
	closed   map[string]closure // the domains with a node that only taints close, and why
}

// Has reports whether a domain is eligible.
func (v *View) Has(domain string) bool {
	_, found := slices.BinarySearch(v.Domains, domain)
	return found
}

// IsBlocked reports whether a domain is eligible, yet cannot take the pod.
func (v *View) IsBlocked(domain string) bool {
	_, found := slices.BinarySearch(v.Blocked, domain)
	return found
}

// IsOpen reports whether a domain can take the pod.
func (v *View) IsOpen(domain string) bool { return v.Has(domain) && !v.IsBlocked(domain) }

// Open is the number of domains that can take the pod.
func (v *View) Open() int { return len(v.Domains) - len(v.Blocked) }

func cordonTaint() corev1.Taint {
	return corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
}

func tolerates(spec cluster.PodSpec, taints ...corev1.Taint) bool {
	return !slices.ContainsFunc(taints, func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule &&
			!helpers.TolerationsTolerateTaint(klog.Logger{}, spec.Tolerations, &t, true)
	})
}

func honors(policy *corev1.NodeInclusionPolicy, byDefault bool) bool {
	if policy == nil {
		return byDefault
	}
	return *policy == corev1.NodeInclusionPolicyHonor
}

// usableNodesKey is equal for specs that can use the same nodes.
func usableNodesKey(spec cluster.PodSpec) string {
	shape := cluster.PodSpec{NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations}
	if spec.Affinity != nil {
		shape.Affinity = &corev1.Affinity{NodeAffinity: spec.Affinity.NodeAffinity}
	}
	for _, c := range spec.Constraints {
		c.LabelSelector, c.MatchLabelKeys, c.MaxSkew, c.MinDomains = nil, nil, 0, nil
		shape.Constraints = append(shape.Constraints, c)
	}
	key, _ := json.Marshal(shape) // these types always encode
	return string(key)
}

func findUsableNodes(nodes []*corev1.Node, spec cluster.PodSpec) *usableNodes {
	t := &usableNodes{classes: map[string]*classes{}, outcomes: map[string]Outcome{}}
	open := make([]map[string]bool, len(spec.Constraints)) // by domain: can it take the pod?
	for i := range open {
		open[i] = map[string]bool{}
		t.views = append(t.views, &View{eligible: make([]bool, len(nodes)), closed: map[string]closure{}})
	}
	affinity := nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity)
	seen, present := map[string]bool{}, map[string]bool{}
	anyWanted, lasting := false, lastingTaints(nodes)
	for n, node := range nodes {
		// hasKeys reports whether the node has the topology keys of all hard constraints, or of all soft ones.
		hasKeys := func(hard bool) bool {
			return !slices.ContainsFunc(spec.Constraints, func(c corev1.TopologySpreadConstraint) bool {
				return IsHard(c) == hard && !hasLabel(node, c.TopologyKey)
			})
		}
		wanted, _ := affinity.Match(node) // a malformed term matches no node
		tolerated := tolerates(spec, node.Spec.Taints...)
		suits := wanted && hasKeys(true)
		usable := suits && tolerated // a cordoned node always has the cordon's taint
		var closed closure
		if suits && !usable {
			closed = closureOf(node, spec, lasting)
		}
		anyWanted = anyWanted || wanted
		var site strings.Builder
		for i, c := range spec.Constraints {
			domain := node.Labels[c.TopologyKey]
			site.WriteString(domain + "\x00")
			included := (wanted || !honors(c.NodeAffinityPolicy, true)) &&
				(tolerated || !honors(c.NodeTaintsPolicy, false))
			if hasKeys(IsHard(c)) && included {
				t.views[i].eligible[n], open[i][domain] = true, open[i][domain] || usable
			}
			present[c.TopologyKey] = present[c.TopologyKey] || wanted && hasLabel(node, c.TopologyKey)
			if suits && !usable && hasKeys(IsHard(c)) && !t.views[i].closed[domain].temporary {
				t.views[i].closed[domain] = closed
			}
		}
		if usable {
			t.nodes = append(t.nodes, n)
		}
		if closed.temporary {
			t.away = append(t.away, node.Name)
		} else if usable && isDown(node) {
			t.down = append(t.down, node.Name)
		}
		if usable && !seen[site.String()] {
			seen[site.String()], t.sites = true, append(t.sites, n)
		}
	}
	for i, v := range t.views {
		v.Domains = slices.Sorted(maps.Keys(open[i]))
		for _, domain := range v.Domains {
			if !open[i][domain] {
				v.Blocked = append(v.Blocked, domain)
			}
		}
		for _, domain := range slices.Sorted(maps.Keys(v.closed)) {
			if !open[i][domain] {
				v.LeftOut = append(v.LeftOut, domain)
			}
		}
		for _, c := range spec.Constraints {
			if anyWanted && IsHard(c) == IsHard(spec.Constraints[i]) && !present[c.TopologyKey] {
				v.Missing = append(v.Missing, c.TopologyKey)
			}
		}
	}
	return t
}

func hasLabel(node *corev1.Node, key string) bool {
	_, ok := node.Labels[key]
	return ok
}
