package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// PodSpec is the part of a pod's spec that decides where it may go.
type PodSpec struct {
	NodeSelector map[string]string                 `json:"nodeSelector"`
	Affinity     *corev1.Affinity                  `json:"affinity"`
	Tolerations  []corev1.Toleration               `json:"tolerations"`
	Constraints  []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints"`

	// The rest is read only to warn that it is not simulated.
	Volumes        []volume    `json:"volumes"`
	Containers     []container `json:"containers"`
	InitContainers []container `json:"initContainers"`
	HostNetwork    bool        `json:"hostNetwork"`
	NodeName       string      `json:"nodeName"`
	Scheduler      string      `json:"schedulerName"`
	RuntimeClass   string      `json:"runtimeClassName"`
	Gates          []struct{}  `json:"schedulingGates"`
	Devices        []struct{}  `json:"resourceClaims"`
}

type volume struct {
	Claim     *struct{} `json:"persistentVolumeClaim"`
	Ephemeral *struct{} `json:"ephemeral"`
}

type container struct {
	Ports []struct {
		Host int `json:"hostPort"`
	} `json:"ports"`
}

// AntiAffinity returns the required terms of the pod's anti-affinity.
func (s *PodSpec) AntiAffinity() []corev1.PodAffinityTerm {
	if s.Affinity == nil || s.Affinity.PodAntiAffinity == nil {
		return nil
	}
	return s.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func (s *PodSpec) claimsVolumes() bool {
	return slices.ContainsFunc(s.Volumes, func(v volume) bool { return v.Claim != nil })
}

func (s *PodSpec) usesHostPorts() bool {
	for _, c := range slices.Concat(s.Containers, s.InitContainers) {
		for _, port := range c.Ports {
			if port.Host != 0 || s.HostNetwork {
				return true
			}
		}
	}
	return false
}

// NotSimulated lists what else decides where the workload's pods go.
func (w *Workload) NotSimulated() []string {
	s, list := &w.Spec, []string{"free CPU and memory"}
	add := func(applies bool, what string) {
		if applies {
			list = append(list, what)
		}
	}
	add(w.Volumes, "persistent volumes")
	add(slices.ContainsFunc(s.Volumes, func(v volume) bool { return v.Ephemeral != nil }), "ephemeral volumes")
	add(s.Affinity != nil && s.Affinity.PodAffinity != nil &&
		len(s.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0, "required pod affinity")
	add(slices.ContainsFunc(s.AntiAffinity(), needsNamespaceLabels), "the labels of namespaces")
	add(w.terminating && len(s.AntiAffinity()) > 0, "anti-affinity with terminating pods")
	add(s.usesHostPorts(), "host ports")
	add(len(s.Devices) > 0, "resource claims")
	add(len(s.Gates) > 0, "scheduling gates")
	add(s.NodeName != "", "nodeName")
	add(s.RuntimeClass != "", "the runtime class "+s.RuntimeClass)
	add(s.Scheduler != "" && s.Scheduler != corev1.DefaultSchedulerName, "the scheduler "+s.Scheduler)
	add(w.Inferred, "how a "+w.Kind+" replaces its pods")
	return list
}
