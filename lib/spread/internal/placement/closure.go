package placement

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
)

// closure says why a node, or every node of a domain, cannot take a pod.
type closure struct {
	reason    string // completes "the nodes are"; empty if their labels do not suit the pod
	temporary bool   // a node will take the pod once it is back in service
}

// temporaryState names the state that a taint stands for, or returns "" if its key does not show one.
func temporaryState(key string) string {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(key, word) })
	}
	switch {
	case key == corev1.TaintNodeUnschedulable:
		return "cordoned"
	case key == corev1.TaintNodeUnreachable:
		return "unreachable"
	case key == corev1.TaintNodeNotReady:
		return "not ready"
	case has("karpenter.sh/disrupt", "ToBeDeletedByClusterAutoscaler", "aws-node-termination-handler/",
		"impending-node-termination", "node.cloudprovider.kubernetes.io/shutdown", "drain"):
		return "being drained (" + key + ")"
	case strings.HasPrefix(key, "node.kubernetes.io/") && has("-pressure", "network-unavailable", "out-of-service"),
		has("/uninitialized", "karpenter.sh/unregistered", "agent-not-ready", "-taint.cluster-autoscaler."),
		has("maintenance", "reboot", "upgrad"):
		return "out of service (" + key + ")"
	}
	return ""
}

// lastingTaints returns the keys of the taints that are meant to stay. One that only cordoned nodes
// have may have come with the cordon, as during an upgrade, and does not count.
func lastingTaints(nodes []*corev1.Node) map[string]bool {
	lasting := map[string]bool{}
	for _, node := range nodes {
		for _, t := range node.Spec.Taints {
			role := strings.HasPrefix(t.Key, "node-role.kubernetes.io/")
			if role || !node.Spec.Unschedulable && temporaryState(t.Key) == "" {
				lasting[t.Key] = true
			}
		}
	}
	return lasting
}

// closureOf says why a node whose labels suit a pod cannot take it.
func closureOf(node *corev1.Node, spec cluster.PodSpec, lasting map[string]bool) closure {
	c := closure{reason: "cordoned", temporary: true}
	for _, t := range node.Spec.Taints {
		switch state := temporaryState(t.Key); {
		case tolerates(spec, t):
		case lasting[t.Key]:
			return closure{reason: "tainted " + t.Key}
		case state == "":
			c.reason = "cordoned and tainted " + t.Key
		case state != "cordoned":
			c.reason = state
		}
	}
	return c
}

// isDown reports whether a pod that is bound to the node would not start.
func isDown(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeUnreachable || t.Key == corev1.TaintNodeNotReady
	})
}

// ClosedForGood reports whether waiting will not open a domain that takes no pod.
func (v *View) ClosedForGood(domain string) bool { return !v.closed[domain].temporary }

// Away returns the domains that take no pod for the time being, or nil.
func (v *View) Away() (domains []string) {
	for _, domain := range v.LeftOut {
		if !v.ClosedForGood(domain) {
			domains = append(domains, domain)
		}
	}
	return domains
}

// DescribeClosed names domains with the reason why they take no pod.
func (v *View) DescribeClosed(domains []string) string {
	var reasons []string
	for _, domain := range domains {
		reasons = append(reasons, cmp.Or(v.closed[domain].reason, "ruled out by their labels"))
	}
	slices.Sort(reasons)
	return table.Some(domains) + ", where the nodes are " + strings.Join(slices.Compact(reasons), " or ")
}

// AwayNodes names the nodes that would take the pod if they were back in service.
func (in *Incoming) AwayNodes() []string { return in.usable.away }

// ToleratedDownNodes names the nodes that are down, and that the scheduler may pick all the same.
func (in *Incoming) ToleratedDownNodes() []string { return in.usable.down }
