package cluster

import (
	"bytes"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// readPodSpec decodes the spec of a constrained pod that may belong to a custom resource,
// whose template cannot be found. Other pods' specs are not needed, and are slow to decode.
func (o *Object) readPodSpec(text []byte) error {
	owner := o.controller()
	if len(o.Spec.Constraints) == 0 || !owner.Controller || owner.Kind != ReplicaSet && builtIn(owner.Kind) ||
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
	w.Inferred, w.Template, w.Spec, w.Replicas, w.Surges = true, p.Labels, *p.spec, len(w.Pods), w.Kind == Rollout
	for _, c := range w.Spec.Constraints {
		if s := c.LabelSelector; s != nil { // undo the API server's merge of matchLabelKeys
			s.MatchExpressions = slices.DeleteFunc(s.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool {
				return slices.Contains(c.MatchLabelKeys, e.Key)
			})
		}
	}
}
