package cluster

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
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

// rules is what a webhook may have added to a pod's spec, each as JSON.
type rules struct{ constraints, nodeSelector, nodeAffinity, tolerations string }

func (o *Object) rules() rules {
	s := &o.Spec
	return rules{string(s.Constraints), string(s.NodeSelector), string(s.Affinity.Node), string(s.Tolerations)}
}

// adoptInjected gives a template without constraints those of its newest pod, which a webhook must have added.
// It takes the pod's other rules too, since the webhook may have changed those as well.
func (w *Workload) adoptInjected() {
	if w.Template == nil || len(w.Spec.Constraints) > 0 || len(w.Pods) == 0 {
		return
	}
	p := w.newest()
	if !w.IsCurrent(p) || p.rules == (unique.Handle[rules]{}) {
		return
	}
	spec, affinity, added := w.Spec, *cmp.Or(w.Spec.Affinity, new(corev1.Affinity)), p.rules.Value()
	err := errors.Join(replace(&spec.Constraints, added.constraints), replace(&spec.NodeSelector, added.nodeSelector),
		replace(&affinity.NodeAffinity, added.nodeAffinity), replace(&spec.Tolerations, added.tolerations))
	if err != nil {
		return
	}
	if p.antiAffinity != nil {
		affinity.PodAntiAffinity = &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: *p.antiAffinity,
		}
	}
	unmerge(spec.Constraints)
	w.Injected, w.Spec, w.Spec.Affinity = true, spec, &affinity
}

// replace sets a field from JSON, if there is any.
func replace[T any](field *T, text string) error {
	if text == "" {
		return nil
	}
	*field = *new(T)
	return json.Unmarshal([]byte(text), field)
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
