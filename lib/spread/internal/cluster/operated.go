package cluster

import (
	"bytes"
	"encoding/json"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// readPodSpec decodes the spec of a constrained pod that may belong to a custom resource,
// whose template cannot be found. Other pods' specs are not needed, and are slow to decode.
func (o *Object) readPodSpec(text []byte) error {
	owner := o.controller()
	if !o.constrained() || !owner.Controller || owner.Kind != ReplicaSet && builtIn(owner.Kind) ||
		owner.Kind == ReplicaSet && bytes.Contains(o.Metadata.Labels, []byte(`"`+TemplateHash+`"`)) {
		return nil
	}
	var pod struct {
		Spec *PodSpec `json:"spec"`
	}
	err := json.Unmarshal(text, &pod)
	o.podSpec = pod.Spec
	return err
}

// builtIn reports whether a kind needs no inferred template: a full dump has it, or the kind has no replica count.
func builtIn(kind string) bool {
	return slices.Contains([]string{Deployment, StatefulSet, ReplicaSet, "DaemonSet", "Job", "Node", "Pod"}, kind)
}

// infer lets the newest pod of a custom resource stand in for its template.
func (w *Workload) infer() {
	if builtIn(w.Kind) {
		return
	}
	p := w.newest()
	if p.spec == nil {
		return
	}
	w.Inferred, w.Template, w.Spec, w.Replicas = true, p.Labels, *p.spec, len(w.Pods)
	w.Spec.NodeName, w.Volumes, w.Strategy = "", w.Spec.claimsVolumes(), strategy{}.resolve(w.Kind, w.Replicas)
	unmerge(w.Spec.Constraints)
}

// adoptInjected gives a template without constraints those of its newest pod, which a webhook must have added.
func (w *Workload) adoptInjected() {
	if w.Template == nil || len(w.Spec.Constraints) > 0 || len(w.Pods) == 0 {
		return
	}
	p := w.newest()
	if !w.IsCurrent(p) || p.constraints == (unique.Handle[string]{}) {
		return
	}
	var constraints []corev1.TopologySpreadConstraint
	if json.Unmarshal([]byte(p.constraints.Value()), &constraints) == nil {
		unmerge(constraints)
		w.Injected, w.Spec.Constraints = true, constraints
	}
}

// unmerge undoes the API server's merge of matchLabelKeys into the selectors of a pod.
func unmerge(constraints []corev1.TopologySpreadConstraint) {
	for _, c := range constraints {
		if s := c.LabelSelector; s != nil {
			s.MatchExpressions = slices.DeleteFunc(s.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool {
				return slices.Contains(c.MatchLabelKeys, e.Key)
			})
		}
	}
}
