package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
	"github.com/stretcher/stretcher/lib/spread/internal/dump"
)

// randomCluster has a few nodes, the Deployment app with its old pods, and a pod that may repel them.
func randomCluster(t *testing.T, random *rand.Rand) *cluster.Cluster {
	t.Helper()
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	const selector = `"labelSelector":{"matchLabels":{"app":"app"}}`
	apart := func() string {
		term := `{"topologyKey":"` + pick("host", "host", "zone") + `",` + selector + `}`
		return `"affinity":{"podAntiAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":[` +
			pick("", term) + `]}}`
	}
	var text strings.Builder
	nodes, replicas, affinity := 2+random.IntN(4), 1+random.IntN(3), apart()
	for n := range nodes {
		fmt.Fprintf(&text, `{"kind":"Node","metadata":{"name":"n%d","labels":{"host":"n%[1]d","zone":%q}},
			"spec":{"unschedulable":%v}}`, n, pick("a", "b", "c"), random.IntN(8) == 0)
	}
	fmt.Fprintf(&text, `{"kind":"Deployment","metadata":{"name":"app"},"spec":{"replicas":%d,
		"strategy":{"rollingUpdate":{"maxSurge":%d,"maxUnavailable":%d}},"template":{"spec":{%s,
		"topologySpreadConstraints":[{"maxSkew":%s,"topologyKey":%q,"matchLabelKeys":[%s],%s}]}}}}`,
		replicas, random.IntN(3), random.IntN(2), affinity, pick("1", "1", "2"), pick("zone", "host"),
		pick("", `"rev"`), selector)
	for i := range replicas {
		fmt.Fprintf(&text, `{"kind":"Pod","metadata":{"name":"app-%d","labels":{"app":"app","rev":"old"},
			"ownerReferences":[{"kind":"Deployment","name":"app","controller":true}]},"spec":{"nodeName":"n%d",%s}}`,
			i, random.IntN(nodes), affinity)
	}
	fmt.Fprintf(&text, `{"kind":"Pod","metadata":{"name":"other"},"spec":{"nodeName":"n0",%s}}`, apart())
	b := cluster.NewBuilder()
	if _, err := dump.Read(strings.NewReader(text.String()), cluster.Decode, b.Add); err != nil {
		t.Fatal(err)
	}
	return b.Cluster()
}

// canStall tries every node and every old pod at every step, without the shortcuts of Roll.
func canStall(in *Incoming, w *cluster.Workload, old []*cluster.Pod, placed int) bool {
	if placed == w.Replicas {
		return false
	}
	moved, stalls := false, false
	for _, n := range in.usable.nodes {
		if placed+len(old) < w.Replicas+w.Strategy.Surge && in.accepts(n) {
			in.Add(n)
			moved, stalls = true, stalls || canStall(in, w, old, placed+1)
			in.change(in.labels, in.conflicts.own, n, -1)
		}
	}
	for i, p := range old {
		if placed+len(old) > w.Replicas-w.Strategy.Unavailable {
			in.Remove(p)
			moved, stalls = true, stalls || canStall(in, w, slices.Delete(slices.Clone(old), i, i+1), placed)
			in.change(p.Labels, in.conflicts.with[p], p.Node, 1)
		}
	}
	return stalls || !moved
}

func TestRollFindsTheStallsThatAPlainSearchFinds(t *testing.T) {
	const seeds = 1000
	stalls := 0
	for seed := range uint64(seeds) {
		c := randomCluster(t, rand.New(rand.NewPCG(seed, 0)))
		w := c.Workloads[0]
		in := New(c).Incoming(w.Namespace, labels.Set{"app": "app", "rev": "new"}, w.Spec)
		want := canStall(in, w, w.Pods, 0)
		got := in.Roll(Rollout{Strategy: w.Strategy, Replicas: w.Replicas, Old: w.Pods})
		if (got.Stall != nil) != want || got.Sampled {
			t.Errorf("seed %d: got %+v, but a plain search says that it can stall: %v", seed, got, want)
		}
		if want {
			stalls++
		}
	}
	if stalls < seeds/10 || stalls > seeds*9/10 {
		t.Errorf("%d of %d clusters stall, so one of the answers is hardly tested", stalls, seeds)
	}
}
