package spread

import (
	"bufio"
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/spread/internal/audit"
	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
)

func reportCluster(out *bufio.Writer, c *cluster.Cluster, o Options, log *logging.Logger) (totals, error) {
	v := totals{noun: "constrained workload"}
	workloads, err := choose(c, o, log)
	if err != nil {
		return v, err
	}
	auditor := audit.New(c)
	bySeverity := map[audit.Severity][]*audit.Report{}
	var outside []string
	for _, w := range workloads {
		pooling := slices.ContainsFunc(o.Ignore, func(pattern string) bool { return matchesIgnore(pattern, w) })
		r := auditor.Audit(w, pooling)
		for _, c := range r.Checks {
			if c.Outside > 0 {
				outside = append(outside,
					fmt.Sprintf("%s/%s (%d without %s)", w.Namespace, w, c.Outside, c.TopologyKey))
			}
		}
		v.add(r.Severity())
		bySeverity[r.Severity()] = append(bySeverity[r.Severity()], r)
	}
	if outside != nil {
		log.Warnf("not counted: pods on nodes that lack the topology key: %s", table.Some(slices.Compact(outside)))
	}
	reports := slices.Concat(bySeverity[audit.Fault], bySeverity[audit.Risk], bySeverity[""])
	free := describeUnconstrained(c, o)
	if o.JSON {
		for _, r := range reports {
			if err := printLines(out, r, o.Plan); err != nil {
				return v, fmt.Errorf("write the report: %w", err)
			}
		}
		for _, line := range free {
			log.Infof("%s", line)
		}
		return v, nil
	}
	if err := printReports(out, reports, o.Plan); err != nil {
		return v, fmt.Errorf("write the report: %w", err)
	}
	for _, line := range free {
		say(out, "%s", line)
	}
	return v, nil
}

// describeUnconstrained counts the workloads that have no constraint, and names those with all their pods in one zone.
func describeUnconstrained(c *cluster.Cluster, o Options) []string {
	const namesPerLine = 5
	count, byZone := 0, map[string][]string{}
	for _, w := range c.Workloads {
		if w.Template == nil || len(w.Spec.Constraints) > 0 || w.Replicas == 0 ||
			len(o.Namespace) > 0 && !slices.Contains(o.Namespace, w.Namespace) {
			continue
		}
		count++
		var zones []string
		for _, p := range w.Pods {
			if p.Node != cluster.Unbound {
				zones = append(zones, zoneOf(c.Nodes[p.Node]))
			}
		}
		if pods := len(zones); pods > 1 && len(slices.Compact(zones)) == 1 && zones[0] != "" {
			byZone[zones[0]] = append(byZone[zones[0]], fmt.Sprintf("%s/%s (%d)", w.Namespace, w, pods))
		}
	}
	if count == 0 {
		return nil
	}
	lines := []string{table.Count(count, "workload") + " without a spread constraint"}
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		if !slices.ContainsFunc(c.Nodes, func(n *corev1.Node) bool { return zoneOf(n) != zone && zoneOf(n) != "" }) {
			return append(lines, fmt.Sprintf("  all pods in %s, the only zone: %s", zone, table.Some(byZone[zone])))
		}
		for names := range slices.Chunk(byZone[zone], namesPerLine) {
			lines = append(lines, fmt.Sprintf("  all pods in %s: %s", zone, strings.Join(names, ", ")))
		}
	}
	return lines
}

func zoneOf(node *corev1.Node) string {
	return cmp.Or(node.Labels[corev1.LabelTopologyZone], node.Labels[corev1.LabelFailureDomainBetaZone])
}

// choose returns the workloads to audit. It warns of what it leaves out, which could be mistaken for clean.
func choose(c *cluster.Cluster, o Options, log *logging.Logger) ([]*cluster.Workload, error) {
	for _, namespace := range o.Namespace {
		if !slices.ContainsFunc(c.Workloads, func(w *cluster.Workload) bool { return w.Namespace == namespace }) {
			return nil, hint.With(fmt.Errorf("the input has nothing in namespace %q", namespace),
				"check the name, and that the dump was made with -A")
		}
	}
	var chosen []*cluster.Workload
	var unread, injected []string
	for _, w := range c.Workloads {
		switch {
		case len(o.Namespace) > 0 && !slices.Contains(o.Namespace, w.Namespace):
		case len(w.Spec.Constraints) > 0:
			chosen = append(chosen, w)
		case w.Template == nil && slices.ContainsFunc(w.Pods, func(p *cluster.Pod) bool { return p.Constrained }):
			unread = append(unread, w.Namespace+"/"+w.String())
			if (w.Kind == cluster.Deployment || w.Kind == cluster.StatefulSet) && !hasTemplates(c) {
				err := fmt.Errorf("the input has pods of %s, but no workloads", w)
				return nil, hint.With(err, "run: %s", kubectlCommand)
			}
		case slices.ContainsFunc(w.Pods, func(p *cluster.Pod) bool { return p.Constrained && w.IsCurrent(p) }):
			injected = append(injected, w.Namespace+"/"+w.String())
		}
	}
	if unread != nil {
		log.Warnf("not audited, for want of a Deployment, StatefulSet or ReplicaSet in the input: %s",
			table.Some(unread))
	}
	if injected != nil {
		log.Warnf("not audited, as only some pods have constraints, and the template has none: %s",
			table.Some(injected))
	}
	if c.OnUnknownNodes > 0 {
		log.Warnf("not counted: %s on nodes that the input lacks", table.Count(c.OnUnknownNodes, "pod"))
	}
	for _, pattern := range o.Ignore {
		if !slices.ContainsFunc(c.Workloads, func(w *cluster.Workload) bool { return matchesIgnore(pattern, w) }) {
			log.Warnf("--ignore %s matches no workload", pattern)
		}
	}
	if o.Tag != "" || o.ZoneKey != "zone" || o.MaxSkew != 1 {
		log.Warnf("--zone-key, --tag and --max-skew apply only to Consul; each constraint has its own settings")
	}
	return chosen, nil
}

// hasTemplates reports whether the input has any workload's own object, and not only pods.
func hasTemplates(c *cluster.Cluster) bool {
	return slices.ContainsFunc(c.Workloads, func(w *cluster.Workload) bool { return w.Template != nil && !w.Inferred })
}

// matchesIgnore reports whether a pattern of --ignore matches a workload.
func matchesIgnore(pattern string, w *cluster.Workload) bool {
	names := []string{w.Name, w.Namespace + "/" + w.Name, w.Namespace + "/" + w.String()}
	return slices.ContainsFunc(names, func(name string) bool {
		ok, _ := path.Match(strings.ToLower(pattern), name) // checked by Validate
		return ok
	})
}
