package placement

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
)

// Closure says why no node of a domain can take a pod.
type Closure struct {
	Reason  string // completes "its nodes are"
	Passing bool   // some node will take the pod once it is back in service
}

// passingState names the state that a taint stands for, or returns "" if the taint is meant to stay.
func passingState(key string) string {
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
		"impending-node-termination", "node.cloudprovider.kubernetes.io/shutdown"):
		return "being drained (" + key + ")"
	case strings.HasPrefix(key, "node.kubernetes.io/") && has("-pressure", "network-unavailable", "out-of-service"),
		has("/uninitialized", "karpenter.sh/unregistered", "agent-not-ready", "-taint.cluster-autoscaler."):
		return "out of service (" + key + ")"
	}
	return ""
}

// closureOf says why a node cannot take a pod. ruledOut is set if its labels do not suit the pod.
func closureOf(node *corev1.Node, spec cluster.PodSpec, ruledOut bool) Closure {
	if ruledOut {
		return Closure{Reason: "ruled out by their labels"}
	}
	c := Closure{Reason: "cordoned", Passing: true}
	for _, t := range node.Spec.Taints {
		switch state := passingState(t.Key); {
		case tolerates(spec, t):
		case state == "":
			return Closure{Reason: "tainted " + t.Key}
		case state != "cordoned":
			c.Reason = state
		}
	}
	return c
}
