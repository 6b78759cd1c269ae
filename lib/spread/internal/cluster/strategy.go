package cluster

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// Strategy is how a workload's pods are replaced.
type Strategy struct {
	Surge       int  // how many pods it may have beyond its replicas
	Unavailable int  // how many of its replicas may be missing
	Recreate    bool // all old pods go first
	Ordered     bool // the highest ordinal goes first
}

type strategy struct {
	Type          string `json:"type"`
	RollingUpdate struct {
		MaxSurge       *intstr.IntOrString `json:"maxSurge"`
		MaxUnavailable *intstr.IntOrString `json:"maxUnavailable"`
		Partition      int                 `json:"partition"`
	} `json:"rollingUpdate"`
}

// resolve applies a kind's defaults and rounding. The pods of other kinds are taken to go one at a time.
func (s strategy) resolve(kind string, replicas int) Strategy {
	scale := func(value *intstr.IntOrString, byDefault intstr.IntOrString, up bool) int {
		n, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(value, &byDefault), max(replicas, 1), up)
		return max(n, 0)
	}
	switch rolling := s.RollingUpdate; {
	case s.Type == "Recreate":
		return Strategy{Unavailable: replicas, Recreate: true}
	case kind == Deployment || kind == Rollout:
		quarter := intstr.FromString("25%")
		r := Strategy{
			Surge: scale(rolling.MaxSurge, quarter, true), Unavailable: scale(rolling.MaxUnavailable, quarter, false),
		}
		if r.Surge == 0 {
			r.Unavailable = max(r.Unavailable, 1)
		}
		return r
	case kind == StatefulSet && s.Type != "OnDelete":
		return Strategy{Unavailable: max(scale(rolling.MaxUnavailable, intstr.FromInt32(1), false), 1), Ordered: true}
	}
	return Strategy{Unavailable: 1}
}
