package cluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Object has the fields that the audit needs, of all the kinds that it reads.
type Object struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name        string          `json:"name"`
		Namespace   string          `json:"namespace"`
		Labels      json.RawMessage `json:"labels"` // parsed once for all pods that have the same
		Annotations struct {
			Revision string `json:"deployment.kubernetes.io/revision"`
			Release  string `json:"meta.helm.sh/release-name"`
			Tracking string `json:"argocd.argoproj.io/tracking-id"`
		} `json:"annotations"`
		Owners  []reference `json:"ownerReferences"`
		Created time.Time   `json:"creationTimestamp"`
		Deleted *time.Time  `json:"deletionTimestamp"`
	} `json:"metadata"`
	Spec struct {
		NodeName      string          `json:"nodeName"`
		Constraints   json.RawMessage `json:"topologySpreadConstraints"` // parsed only if the template has none
		Unschedulable bool            `json:"unschedulable"`
		Taints        []corev1.Taint  `json:"taints"`
		NodeSelector  json.RawMessage `json:"nodeSelector"`
		Tolerations   json.RawMessage `json:"tolerations"`
		Affinity      struct {
			Node json.RawMessage `json:"nodeAffinity"`
			Anti struct {
				Required json.RawMessage `json:"requiredDuringSchedulingIgnoredDuringExecution"`
			} `json:"podAntiAffinity"`
		} `json:"affinity"`

		Replicas *int                 `json:"replicas"`
		Paused   bool                 `json:"paused"`
		Selector metav1.LabelSelector `json:"selector"`
		Template struct {
			Metadata struct {
				Labels map[string]string `json:"labels"`
			} `json:"metadata"`
			Spec PodSpec `json:"spec"`
		} `json:"template"`
		Strategy       strategy   `json:"strategy"`
		UpdateStrategy strategy   `json:"updateStrategy"`
		Claims         []struct{} `json:"volumeClaimTemplates"`
	} `json:"spec"`
	Status struct {
		Phase          corev1.PodPhase `json:"phase"`
		UpdateRevision string          `json:"updateRevision"`
		Conditions     []condition     `json:"conditions"`
	} `json:"status"`

	podSpec *PodSpec
}

type condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

type reference struct {
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	Controller bool   `json:"controller"`
}

// Decode reads one object. Kinds that are not read may have any shape.
func Decode(text []byte, listKind string) (*Object, error) {
	o := new(Object)
	err := json.Unmarshal(text, o)
	if o.Kind == "" {
		o.Kind = listKind
	}
	if _, broken := errors.AsType[*json.SyntaxError](err); broken {
		return nil, err
	}
	mismatch, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !o.isRead():
		return o, nil
	case mistyped:
		return nil, fmt.Errorf("%s %s: %s cannot be a JSON %s", o.Kind, o.Metadata.Name, mismatch.Field, mismatch.Value)
	case err == nil && o.Metadata.Name == "":
		return nil, fmt.Errorf("a %s has no name", o.Kind)
	case err == nil && o.Kind == "Pod":
		err = o.readPodSpec(text)
	}
	return o, err
}

// isRead reports whether the audit reads this kind. A custom resource with the name of a built-in kind is not read.
func (o *Object) isRead() bool {
	switch o.Kind {
	case "Node", "Pod":
		return !strings.Contains(o.APIVersion, "/")
	case Deployment, StatefulSet, ReplicaSet:
		return o.APIVersion == "" || strings.HasPrefix(o.APIVersion, "apps/")
	}
	return false
}

func (o *Object) controller() reference {
	for _, owner := range o.Metadata.Owners {
		if owner.Controller {
			return owner
		}
	}
	return reference{}
}

// condition returns the condition of this type, or an empty one.
func (o *Object) condition(name string) condition {
	for _, c := range o.Status.Conditions {
		if c.Type == name {
			return c
		}
	}
	return condition{}
}

// constrained reports whether a pod has a spread constraint.
func (o *Object) constrained() bool { return bytes.ContainsRune(o.Spec.Constraints, '{') }
