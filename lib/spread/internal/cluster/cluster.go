// Package cluster holds what the audit needs of a Kubernetes cluster: its nodes, its
// live pods indexed by label, and the workload that owns each pod.
package cluster

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// The kinds whose templates are read.
const (
	Deployment  = "Deployment"
	StatefulSet = "StatefulSet"
	ReplicaSet  = "ReplicaSet"
)

// Rollout is Argo's counterpart of a Deployment.
const Rollout = "Rollout"

// The labels in which controllers note a pod's revision.
const (
	TemplateHash = "pod-template-hash"
	RevisionHash = "controller-revision-hash"
	RolloutHash  = "rollouts-pod-template-hash"
)

// Unbound is the Node of a pod that is on none of the cluster's nodes.
const Unbound = -1

// Cluster is a snapshot of a cluster. Its lists are sorted by name.
type Cluster struct {
	Nodes          []*corev1.Node // with name, labels and spec only
	Workloads      []*Workload    // also the owners that are known only from their pods
	Pods           int            // in the input, live or not
	OnUnknownNodes int            // live pods on nodes that the input lacks

	index      map[label][]*Pod
	terms      map[label][]*Term // the anti-affinity of the pods
	namespaces []string          // those that have pods
}

// label is a key of the index. The empty key lists a whole namespace.
type label struct{ namespace, key, value string }

// Pod is a live pod: neither terminating nor finished.
type Pod struct {
	Name          string
	Labels        labels.Set // shared between pods
	Owner         *Workload
	Node          int  // an index of Nodes, or Unbound
	Pending       bool // it has not been given a node
	Ready         bool
	Unschedulable bool   // the scheduler has tried and failed, or may not try yet
	Complaint     string // what the scheduler then said
	Constrained   bool

	namespace, nodeName string
	controller          reference
	created             time.Time
	spec                *PodSpec                  // kept only if the owner may be a custom resource
	rules               unique.Handle[rules]      // kept only if the template may have no constraint
	antiAffinity        *[]corev1.PodAffinityTerm // shared between pods
}

// ID names a workload.
type ID struct{ Namespace, Kind, Name string }

// Workload is the top-level owner of pods. A pod with no owner is a workload itself, of kind Pod.
type Workload struct {
	ID
	Pods []*Pod

	// The rest is known only if the workload's own object was read, or is inferred.
	Inferred bool // it is a custom resource, and its newest pod stands in for its template
	Injected bool // its constraints are on its pods, and not in its template
	Template labels.Set
	Selector map[string]string
	Spec     PodSpec
	Replicas int
	Revision string // the hash that its next pod gets
	Manager  string // the tool or operator that manages it, and may undo a patch
	Operated bool   // that manager owns the object, and writes its template
	Strategy Strategy
	Held     string // why a change of the template does not replace all pods
	Paused   bool   // its pods may be made from an earlier template
	Volumes  bool   // its pods claim persistent volumes
	Refused  bool   // its controller reports that it cannot create pods
	Refusal  string // what it says of that

	terminating bool // its namespace has terminating pods
}

// String is the name that kubectl takes.
func (w *Workload) String() string { return strings.ToLower(w.Kind) + "/" + w.Name }

// Surges reports whether a rollout adds new pods while the old ones still count.
func (w *Workload) Surges() bool { return w.Strategy.Surge > 0 }

// RevisionKey is the label that tells the workload's revisions apart, if any.
func (w *Workload) RevisionKey() string {
	switch w.Kind {
	case Deployment:
		return TemplateHash
	case StatefulSet:
		return RevisionHash
	case Rollout:
		return RolloutHash
	}
	return ""
}

func (w *Workload) newest() *Pod {
	return slices.MaxFunc(w.Pods, func(a, b *Pod) int { return a.created.Compare(b.created) })
}

// IsCurrent reports whether a pod of the workload is of its newest revision.
func (w *Workload) IsCurrent(p *Pod) bool {
	hash, ok := p.Labels[w.RevisionKey()]
	return !ok || hash == w.Revision
}

// NextLabels returns the labels of the workload's next pod: the template's, and what
// controllers and webhooks added to all of its current pods.
func (w *Workload) NextLabels() labels.Set {
	next, first := labels.Set{}, true
	for _, p := range w.Pods {
		switch {
		case !w.IsCurrent(p):
		case first:
			maps.Copy(next, p.Labels)
			first = false
		default:
			maps.DeleteFunc(next, func(key, value string) bool { return p.Labels[key] != value })
		}
	}
	maps.Copy(next, w.Template)
	if key := w.RevisionKey(); key != "" {
		next[key] = w.Revision
	}
	return next
}

// Select yields the pods of a namespace that match. For speed, it looks only at the
// pods that have the rarest of the labels that the selector requires.
func (c *Cluster) Select(namespace string, selector labels.Selector) iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		requirements, selectable := selector.Requirements()
		if !selectable {
			return
		}
		all := c.index[label{namespace: namespace}]
		shortest, least := [][]*Pod{all}, len(all)
		for _, r := range requirements {
			if op := r.Operator(); op != selection.Equals && op != selection.In {
				continue
			}
			var lists [][]*Pod
			size := 0
			for _, value := range r.Values().List() {
				pods := c.index[label{namespace, r.Key(), value}]
				lists, size = append(lists, pods), size+len(pods)
			}
			if size < least {
				shortest, least = lists, size
			}
		}
		for _, pods := range shortest {
			for _, p := range pods {
				if selector.Matches(p.Labels) && !yield(p) {
					return
				}
			}
		}
	}
}
