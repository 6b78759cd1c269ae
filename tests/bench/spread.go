package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	replicas = 10

	nodeJSON = `{"apiVersion":"v1","kind":"Node","metadata":{"name":"node-%[1]d",
		"labels":{"kubernetes.io/hostname":"node-%[1]d","kubernetes.io/os":"linux",
		"topology.kubernetes.io/zone":"zone-%[2]d"}},"spec":{},"status":{"allocatable":{"cpu":"8","pods":"110"}}}`
	specJSON = `"containers":[{"name":"app","image":"example.invalid/app:1","imagePullPolicy":"IfNotPresent",
		"env":[{"name":"MODE","value":"production"},{"name":"PORT","value":"8080"}],
		"ports":[{"containerPort":8080,"protocol":"TCP"}],
		"resources":{"limits":{"memory":"256Mi"},"requests":{"cpu":"100m","memory":"128Mi"}},
		"terminationMessagePath":"/dev/termination-log"}],
		"dnsPolicy":"ClusterFirst","restartPolicy":"Always","schedulerName":"default-scheduler",
		"terminationGracePeriodSeconds":30,"topologySpreadConstraints":[
		{"maxSkew":1,"topologyKey":"topology.kubernetes.io/zone","whenUnsatisfiable":"DoNotSchedule",
		"labelSelector":{"matchLabels":{%s}}},
		{"maxSkew":1,"topologyKey":"kubernetes.io/hostname","whenUnsatisfiable":"ScheduleAnyway",
		"labelSelector":{"matchLabels":{%s}}}]`
	deploymentJSON = `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"namespace":"shop","name":"%[1]s"},
		"spec":{"replicas":%[2]d,"selector":{"matchLabels":{%[3]s}},
		"template":{"metadata":{"labels":{%[3]s}},"spec":{%[4]s}}}}`
	replicaSetJSON = `{"apiVersion":"apps/v1","kind":"ReplicaSet","metadata":{"namespace":"shop","name":"%[1]s-h%[1]s",
		"labels":{%[2]s,"pod-template-hash":"h%[1]s"},"annotations":{"deployment.kubernetes.io/revision":"1"},
		"ownerReferences":[{"kind":"Deployment","name":"%[1]s","controller":true}]},
		"spec":{"template":{"spec":{%[3]s}}}}`
	podJSON = `{"apiVersion":"v1","kind":"Pod","metadata":{"namespace":"shop","name":"%[1]s-h%[1]s-%[2]d",
		"creationTimestamp":"2025-01-01T00:00:00Z","labels":{%[3]s,"pod-template-hash":"h%[1]s"},
		"ownerReferences":[{"kind":"ReplicaSet","name":"%[1]s-h%[1]s","controller":true}]},
		"spec":{"nodeName":"node-%[4]d",%[5]s},"status":{"phase":"Running","qosClass":"Burstable","conditions":[
		{"type":"PodScheduled","status":"True","lastTransitionTime":"2025-01-01T00:00:00Z"},
		{"type":"Initialized","status":"True","lastTransitionTime":"2025-01-01T00:00:00Z"},
		{"type":"ContainersReady","status":"True","lastTransitionTime":"2025-01-01T00:00:00Z"},
		{"type":"Ready","status":"True","lastTransitionTime":"2025-01-01T00:00:00Z"}]}}`
)

// spread audits a cluster at Kubernetes' limits, and one a tenth of its size.
func (b *bench) spread() {
	b.writeCluster("tenth.json", 500, 15_000)
	size := b.writeCluster("full.json", 5_000, 150_000)
	audit := func(file string, workloads int) usage {
		u := b.measure("st-spread <" + file + " >report 2>verdict || [ $? = 1 ]")
		want := fmt.Sprintf("%d constrained workloads: %d at fault", workloads, workloads/10)
		if got := b.shell("cat verdict"); !strings.Contains(got, want) {
			panic(fmt.Errorf("st-spread on %s: got %q, want %q", file, got, want))
		}
		return u
	}
	var tenth, full samples
	for range min(b.rounds, 3) {
		tenth = append(tenth, audit("tenth.json", 15_000/replicas))
		full = append(full, audit("full.json", 150_000/replicas))
	}
	b.shell("rm tenth.json full.json report verdict")

	growth := tenth.speedup(full)
	header(fmt.Sprintf("st-spread: 5,000 nodes, 150,000 pods, %d MB", size/1e6), "Measured", "Target")
	row("Time", fmt.Sprintf("%.1f s", full.seconds()), b.target(full.seconds() < 30, "time of st-spread", "under 30 s"))
	row("Peak memory", fmt.Sprintf("%.0f MiB", full.peak()),
		b.target(full.peak() < 1024, "memory of st-spread", "under 1 GiB"))
	row("Time against a tenth of the nodes and pods", fmt.Sprintf("%.1f times", growth),
		b.target(growth <= 12, "growth of st-spread", "at most 12"))
}

// writeCluster writes a dump, indented as kubectl's are, and returns its size.
// It is the hard case: one namespace, two constraints on each workload, half
// of the workloads in one pool, and one in ten of them all in a single zone.
func (b *bench) writeCluster(name string, nodes, pods int) int64 {
	file := must(os.Create(filepath.Join(b.work, name)))
	out := bufio.NewWriter(file)
	separator := `{"apiVersion": "v1", "items": [`
	var text bytes.Buffer
	item := func(format string, args ...any) {
		text.Reset()
		check(json.Indent(&text, fmt.Appendf(nil, format, args...), "        ", "    "))
		must(fmt.Fprintf(out, "%s\n        %s", separator, text.Bytes()))
		separator = ","
	}
	for n := range nodes {
		item(nodeJSON, n, n%5)
	}
	for w := range pods / replicas {
		app := fmt.Sprint("app", w)
		own, tier := fmt.Sprintf(`"app":%q`, app), fmt.Sprintf(`"tier":"tier%d"`, w%2)
		selector, stride := own, 1
		if w%2 == 0 {
			selector = tier
		}
		if w%10 == 0 {
			stride = 5
		}
		labels, spec := own+","+tier, fmt.Sprintf(specJSON, selector, own)
		item(deploymentJSON, app, replicas, labels, spec)
		item(replicaSetJSON, app, labels, spec)
		for p := range replicas {
			item(podJSON, app, p, labels, (w*replicas+p*stride)%nodes, spec)
		}
	}
	must(out.WriteString("\n], \"kind\": \"List\"}\n"))
	check(out.Flush())
	size := must(file.Stat()).Size()
	check(file.Close())
	return size
}
