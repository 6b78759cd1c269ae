package audit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
	"github.com/stretcher/stretcher/lib/spread/internal/dump"
)

// deployment returns the dump of a Deployment in the tier front, with one Ready pod on each of these nodes.
func deployment(name, selector string, nodes ...string) string {
	text := fmt.Sprintf(`{"kind":"Deployment","metadata":{"name":%[1]q},"spec":{"replicas":%[2]d,
		"strategy":{"type":"Recreate"},"selector":{"matchLabels":{"app":%[1]q}},
		"template":{"metadata":{"labels":{"app":%[1]q,"tier":"front"}},"spec":{"topologySpreadConstraints":[
		{"maxSkew":1,"topologyKey":"zone","labelSelector":{"matchLabels":{%[3]s}}}]}}}}`, name, len(nodes), selector)
	for i, node := range nodes {
		text += fmt.Sprintf(`{"kind":"Pod","metadata":{"name":"%[1]s-%[2]d","labels":{"app":%[1]q,"tier":"front"},
			"ownerReferences":[{"kind":"Deployment","name":%[1]q,"controller":true}]},
			"spec":{"nodeName":%[3]q},"status":{"conditions":[{"type":"Ready","status":"True"}]}}`, name, i, node)
	}
	return text
}

func TestFindsTheFaultAndPlansItsRepair(t *testing.T) {
	const nodes = `{"kind":"Node","metadata":{"name":"a","labels":{"zone":"a"}}}
		{"kind":"Node","metadata":{"name":"b","labels":{"zone":"b"}}}`
	const own, tier = `"app":"api"`, `"tier":"front"`
	pool := deployment("api", tier, "a", "a") + deployment("web", tier, "b", "b")
	for name, test := range map[string]struct {
		workloads string
		pooling   bool
		want      string // the findings, then the steps of the plan
	}{
		"even":              {deployment("api", own, "a", "b"), false, ""},
		"skewed":            {deployment("api", own, "a", "a"), false, "fault skewed, delete"},
		"dead selector":     {deployment("api", `"app":"old"`, "a", "b"), false, "risk dead-selector, roll"},
		"pooled":            {pool, false, "fault pooled, roll, trap, trap"},
		"pooled on purpose": {pool, true, ""},
	} {
		b := cluster.NewBuilder()
		if _, err := dump.Read(strings.NewReader(nodes+test.workloads), cluster.Decode, b.Add); err != nil {
			t.Fatal(err)
		}
		c := b.Cluster()
		report := New(c).Audit(c.Workloads[0], test.pooling)
		var got []string
		for _, f := range report.Checks[0].Findings {
			got = append(got, fmt.Sprint(f.Severity, " ", f.Kind))
		}
		for _, step := range report.Plan(0) {
			got = append(got, step.Action)
		}
		if strings.Join(got, ", ") != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
