package placement

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
	"github.com/stretcher/stretcher/lib/spread/internal/dump"
)

const probes = "../../../../tests/samples/k8s/rules/"

func load(t *testing.T, name string) *cluster.Cluster {
	t.Helper()
	text, err := os.ReadFile(probes + name + ".json")
	if err != nil {
		t.Fatal(err)
	}
	b := cluster.NewBuilder()
	if _, err := dump.Read(strings.NewReader(string(text)), cluster.Decode, b.Add); err != nil {
		t.Fatal(err)
	}
	return b.Cluster()
}

func TestAgreesWithTheRealScheduler(t *testing.T) {
	var expected map[string]struct {
		Labels      map[string]string
		Constraints []corev1.TopologySpreadConstraint
		Spec        cluster.PodSpec
		Feasible    json.RawMessage // node names, or the text of a rejection
	}
	text, err := os.ReadFile(probes + "expected.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(text, &expected); err != nil || len(expected) == 0 {
		t.Fatalf("no probes: %v", err)
	}
	for name, probe := range expected {
		t.Run(name, func(t *testing.T) {
			c := load(t, name)
			var want, got []string
			rejected := json.Unmarshal(probe.Feasible, &want) != nil
			// A soft constraint on the host name filters nothing, and makes Feasible tell all nodes apart.
			probe.Spec.Constraints = append(probe.Constraints, corev1.TopologySpreadConstraint{
				MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway,
			})
			in := New(c).Incoming("obs", probe.Labels, probe.Spec)
			for n := range in.Feasible() {
				got = append(got, c.Nodes[n].Name)
			}
			if in.Rejected() != rejected || !slices.Equal(got, want) {
				t.Errorf("feasible %v, rejected %v; the real scheduler: %s", got, in.Rejected(), probe.Feasible)
			}
		})
	}
}
