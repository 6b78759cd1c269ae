package cluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Builder collects objects in any order. A repeated object replaces the earlier one.
type Builder struct {
	nodes          map[string]*corev1.Node
	pods           map[ID]*Pod // nil for those that are not live
	workloads      map[ID]*Workload
	replicaSets    map[ID]replicaSet // those that have a controller
	labelSets      map[string]labels.Set
	antiAffinities map[string]*[]corev1.PodAffinityTerm
	terminating    map[string]bool // the namespaces that have such pods
}

type replicaSet struct {
	owner    ID
	hash     string
	revision int
}

// NewBuilder returns an empty Builder.
func NewBuilder() *Builder {
	return &Builder{
		nodes:          map[string]*corev1.Node{},
		pods:           map[ID]*Pod{},
		workloads:      map[ID]*Workload{},
		replicaSets:    map[ID]replicaSet{},
		labelSets:      map[string]labels.Set{},
		antiAffinities: map[string]*[]corev1.PodAffinityTerm{},
		terminating:    map[string]bool{},
	}
}

// Add keeps the fields of an object that the audit needs. It ignores other kinds.
func (b *Builder) Add(o *Object) error {
	if !o.isRead() {
		return nil
	}
	id := ID{cmp.Or(o.Metadata.Namespace, metav1.NamespaceDefault), o.Kind, o.Metadata.Name}
	set, known := b.labelSets[string(o.Metadata.Labels)]
	if !known && o.Metadata.Labels != nil {
		if json.Unmarshal(o.Metadata.Labels, &set) != nil {
			return fmt.Errorf("%s %s: metadata.labels is not a map of strings", o.Kind, id.Name)
		}
		if o.Kind == "Pod" {
			b.labelSets[string(o.Metadata.Labels)] = set
		}
	}
	switch owner := o.controller(); {
	case o.Kind == "Node":
		b.nodes[id.Name] = &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: id.Name, Labels: set},
			Spec:       corev1.NodeSpec{Unschedulable: o.Spec.Unschedulable, Taints: o.taints()},
		}
	case o.Kind == "Pod":
		b.pods[id] = newPod(id, o, set)
		if o.Metadata.Deleted != nil {
			b.terminating[id.Namespace] = true
		}
		return b.keepRules(b.pods[id], o)
	case o.Kind == ReplicaSet && owner.Controller:
		revision, _ := strconv.Atoi(o.Metadata.Annotations.Revision)
		hash := cmp.Or(set[TemplateHash], o.Spec.Template.Metadata.Labels[TemplateHash])
		b.replicaSets[id] = replicaSet{ID{id.Namespace, owner.Kind, owner.Name}, hash, revision}
	default:
		b.workloads[id] = newWorkload(id, o, set)
	}
	return nil
}

// taints returns a node's taints, with those that the control plane is about to add for its state.
func (o *Object) taints() []corev1.Taint {
	taints, ready := o.Spec.Taints, o.condition("Ready").Status
	imply := func(applies bool, key string) {
		taint := corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule}
		if applies && !slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
			taints = append(taints, taint)
		}
	}
	imply(o.Spec.Unschedulable, corev1.TaintNodeUnschedulable)
	imply(ready == "False", corev1.TaintNodeNotReady)
	imply(ready == "Unknown", corev1.TaintNodeUnreachable)
	return taints
}

// keepRules keeps a live pod's anti-affinity, and its other rules unless its template is known to have constraints.
func (b *Builder) keepRules(p *Pod, o *Object) error {
	if p == nil {
		return nil
	}
	if p.Constrained {
		if w := b.workloads[b.ownerOf(p)]; w == nil || len(w.Spec.Constraints) == 0 {
			p.rules = unique.Make(o.rules())
		}
	}
	text := o.Spec.Affinity.Anti.Required
	p.antiAffinity = b.antiAffinities[string(text)]
	if p.antiAffinity != nil || text == nil {
		return nil
	}
	p.antiAffinity = new([]corev1.PodAffinityTerm)
	if json.Unmarshal(text, p.antiAffinity) != nil {
		return fmt.Errorf("%s %s: its required podAntiAffinity is not a list of terms", o.Kind, p.Name)
	}
	b.antiAffinities[string(text)] = p.antiAffinity
	return nil
}

func newPod(id ID, o *Object, set labels.Set) *Pod {
	if o.Metadata.Deleted != nil || o.Status.Phase == corev1.PodSucceeded || o.Status.Phase == corev1.PodFailed {
		return nil
	}
	scheduled, pending := o.condition("PodScheduled"), o.Spec.NodeName == ""
	return &Pod{
		Name: id.Name, Labels: set, Pending: pending, Ready: o.condition("Ready").Status == "True",
		Unschedulable: pending && scheduled.Reason != "",
		Complaint:     scheduled.Message, Constrained: o.constrained(),
		namespace: id.Namespace, nodeName: o.Spec.NodeName, controller: o.controller(),
		created: o.Metadata.Created, spec: o.podSpec,
	}
}

func newWorkload(id ID, o *Object, set labels.Set) *Workload {
	spec := &o.Spec
	failure := o.condition("ReplicaFailure")
	w := &Workload{
		ID: id, Template: spec.Template.Metadata.Labels, Selector: spec.Selector.MatchLabels, Spec: spec.Template.Spec,
		Replicas: 1, Revision: o.Status.UpdateRevision, Manager: manager(o, set),
		Refused: failure.Status == "True", Refusal: failure.Message,
		Paused: spec.Paused, Volumes: len(spec.Claims) > 0 || spec.Template.Spec.claimsVolumes(),
		Operated: len(o.Metadata.Owners) > 0,
	}
	if spec.Replicas != nil {
		w.Replicas = *spec.Replicas
	}
	w.Strategy = spec.Strategy.resolve(id.Kind, w.Replicas)
	if id.Kind == StatefulSet {
		w.Strategy = spec.UpdateStrategy.resolve(id.Kind, w.Replicas)
	}
	switch {
	case id.Kind == ReplicaSet:
		w.Held = "a ReplicaSet does not replace its pods"
	case spec.Paused:
		w.Held = "its rollout is paused"
	case spec.UpdateStrategy.Type == "OnDelete":
		w.Held = "its update strategy is OnDelete"
	case spec.UpdateStrategy.RollingUpdate.Partition > 0:
		w.Held = "its update strategy has a partition"
	}
	return w
}

func manager(o *Object, set labels.Set) string {
	application, _, _ := strings.Cut(o.Metadata.Annotations.Tracking, ":")
	application = cmp.Or(application, set["argocd.argoproj.io/instance"])
	switch owners := o.Metadata.Owners; {
	case len(owners) > 0: // not every operator marks itself as the controller
		owner := cmp.Or(o.controller(), owners[0])
		return owner.Kind + " " + owner.Name
	case application != "":
		return "Argo CD application " + application
	case set["kustomize.toolkit.fluxcd.io/name"] != "":
		return "Flux Kustomization " + set["kustomize.toolkit.fluxcd.io/name"]
	case o.Metadata.Annotations.Release != "":
		return "Helm release " + o.Metadata.Annotations.Release
	case set["app.kubernetes.io/managed-by"] == "" && set["helm.sh/chart"] != "":
		return "Helm chart " + set["helm.sh/chart"]
	}
	return set["app.kubernetes.io/managed-by"]
}

func compareIDs(a, b ID) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}

// Cluster joins the pods to their nodes and owners. Call it once.
func (b *Builder) Cluster() *Cluster {
	c := &Cluster{Pods: len(b.pods), index: map[label][]*Pod{}, terms: map[label][]*Term{}}
	terms := map[termsKey][]*Term{}
	position := map[string]int{}
	for i, name := range slices.Sorted(maps.Keys(b.nodes)) {
		c.Nodes, position[name] = append(c.Nodes, b.nodes[name]), i
	}
	for _, id := range slices.SortedFunc(maps.Keys(b.pods), compareIDs) {
		p := b.pods[id]
		if p == nil {
			continue
		}
		node, found := position[p.nodeName]
		if !found {
			node = Unbound
		}
		if !found && !p.Pending {
			c.OnUnknownNodes++
		}
		p.Node = node
		owner := b.ownerOf(p)
		if b.workloads[owner] == nil {
			b.workloads[owner] = &Workload{ID: owner}
		}
		p.Owner = b.workloads[owner]
		p.Owner.Pods = append(p.Owner.Pods, p)
		if c.index[label{namespace: p.namespace}] == nil {
			c.namespaces = append(c.namespaces, p.namespace)
		}
		c.addTerms(p, terms)
		c.add(label{namespace: p.namespace}, p)
		for key, value := range p.Labels {
			c.add(label{p.namespace, key, value}, p)
		}
	}
	b.findRevisions()
	for _, w := range b.workloads {
		w.infer()
		w.adoptInjected()
		w.terminating = b.terminating[w.Namespace]
	}
	c.Workloads = slices.SortedFunc(maps.Values(b.workloads), func(a, b *Workload) int {
		return compareIDs(a.ID, b.ID)
	})
	return c
}

func (c *Cluster) add(l label, p *Pod) { c.index[l] = append(c.index[l], p) }

func (b *Builder) ownerOf(p *Pod) ID {
	if !p.controller.Controller {
		return ID{p.namespace, "Pod", p.Name}
	}
	id := ID{p.namespace, p.controller.Kind, p.controller.Name}
	if rs, ok := b.replicaSets[id]; ok {
		return rs.owner
	}
	// The dump lacks the ReplicaSet. Its name is the Deployment's name followed by the template hash.
	name, ok := strings.CutSuffix(id.Name, "-"+p.Labels[TemplateHash])
	if ok && id.Kind == ReplicaSet && b.workloads[id] == nil {
		return ID{p.namespace, Deployment, name}
	}
	return id
}

// findRevisions sets each workload's Revision to the hash of its newest ReplicaSet, or else of its newest pod.
func (b *Builder) findRevisions() {
	newest := map[ID]int{}
	for _, rs := range b.replicaSets {
		if w := b.workloads[rs.owner]; w != nil && rs.revision > newest[rs.owner] {
			newest[rs.owner], w.Revision = rs.revision, rs.hash
		}
	}
	for _, w := range b.workloads {
		if w.Revision == "" && len(w.Pods) > 0 {
			w.Revision = w.newest().Labels[w.RevisionKey()]
		}
		w.Revision = cmp.Or(w.Revision, "next")
	}
}
