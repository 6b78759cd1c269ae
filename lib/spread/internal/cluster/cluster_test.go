package cluster

import (
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
)

func webPod(name, node, phase string) string {
	return fmt.Sprintf(`{"kind":"Pod","metadata":{"name":%q,"labels":{"app":"web","pod-template-hash":"h1"},
		"ownerReferences":[{"kind":"ReplicaSet","name":"web-h1","controller":true}]},
		"spec":{"nodeName":%q},"status":{"phase":%q}}`, name, node, phase)
}

func TestJoinsLivePodsToTheirNodesAndOwners(t *testing.T) {
	b := NewBuilder()
	for _, text := range []string{
		webPod("bound", "n1", "Running"), webPod("finished", "n1", "Succeeded"),
		webPod("pending", "", "Pending"), webPod("stray", "unknown", "Running"),
		`{"kind":"Pod","metadata":{"name":"bare","labels":{"app":"db"}}}`,
		`{"kind":"Node","metadata":{"name":"n1"}}`,
		`{"kind":"Service","spec":{"replicas":"any shape"}}`,
	} {
		o, err := Decode([]byte(text), "")
		if err != nil {
			t.Fatal(err)
		}
		if err := b.Add(o); err != nil {
			t.Fatal(err)
		}
	}
	c := b.Cluster()
	var got []string
	for p := range c.Select("default", labels.SelectorFromSet(labels.Set{"app": "web"})) {
		got = append(got, fmt.Sprint(p.Name, " ", p.Owner, " ", p.Node))
	}
	want := []string{"bound deployment/web 0", "pending deployment/web -1", "stray deployment/web -1"}
	if !slices.Equal(got, want) || c.OnUnknownNodes != 1 || fmt.Sprint(c.Workloads) != "[pod/bare deployment/web]" {
		t.Errorf("pods %q, %d on unknown nodes, workloads %v", got, c.OnUnknownNodes, c.Workloads)
	}
}

func TestDecodeNamesAFieldOfTheWrongType(t *testing.T) {
	_, err := Decode([]byte(`{"metadata":{"name":"web"},"spec":{"replicas":"3"}}`), Deployment)
	if fmt.Sprint(err) != "Deployment web: spec.replicas cannot be a JSON string" {
		t.Errorf("got %v", err)
	}
}
