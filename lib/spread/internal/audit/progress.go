package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stretcher/stretcher/lib/internal/command/table"
)

// progress is how far a workload is from having all its pods current and Ready.
type progress struct {
	pending, unready, outdated, missing int

	stuck       bool   // a pod cannot be created or scheduled now
	unexplained bool   // the simulated rules do not account for that
	barred      bool   // anti-affinity accounts for it alone
	complaint   string // what the scheduler said of a pod
}

func (r *Report) readProgress() progress {
	p := progress{missing: max(r.Replicas-len(r.Pods), 0), stuck: r.Refused}
	for _, pod := range r.Pods {
		switch {
		case pod.Pending:
			p.pending++
		case !pod.Ready:
			p.unready++
		}
		if !r.IsCurrent(pod) && r.Held == "" {
			p.outdated++
		}
		if pod.Unschedulable {
			cause, _, _ := strings.Cut(pod.Complaint, " preemption: ") // the rest repeats the count of nodes
			p.stuck, p.complaint = true, cmp.Or(p.complaint, cause)
		}
	}
	p.stuck = p.stuck || p.pending+p.missing > 0 && r.incoming.Stuck() || p.outdated > 0 && r.incoming.Rejected()
	p.unexplained = p.stuck && !r.incoming.Rejected() && (r.Refused || !r.incoming.Stuck() || beyondRules(p.complaint))
	p.barred = p.stuck && !r.incoming.Rejected() && r.incoming.Barred()
	return p
}

// beyondRules reports whether the scheduler names only causes that are not simulated. It tests a node's
// room and volumes first, so a node that it rejects for a simulated rule would do without that rule.
func beyondRules(complaint string) bool {
	if strings.Contains(complaint, "topology spread") || strings.Contains(complaint, "anti-affinity") {
		return false
	}
	causes := []string{"insufficient", "too many pods", "volume", "free ports", "pod affinity rules"}
	return slices.ContainsFunc(causes, func(cause string) bool {
		return strings.Contains(strings.ToLower(complaint), cause)
	})
}

func (p progress) unfinished() bool { return p.stuck || p.pending+p.unready+p.missing+p.outdated > 0 }

func (r *Report) unfinished(c *Check) string {
	p := r.progress
	if !p.unfinished() {
		return ""
	}
	parts := []string{fmt.Sprintf("%d wanted", r.Replicas)}
	if r.Inferred { // its replicas are unknown
		parts[0] = table.Count(len(r.Pods), "pod")
	}
	note := func(n int, what string) {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, what))
		}
	}
	note(p.pending, "Pending without a node")
	note(p.unready, "not Ready")
	note(p.missing, "not created")
	note(p.outdated, "of an older revision")
	message := "not all pods are running: " + strings.Join(parts, ", ")
	if !p.stuck && p.pending+p.unready+p.missing == 0 {
		message = "a rollout is under way: " + strings.Join(parts, ", ")
	}
	message += r.unreadyDomains(c)
	switch {
	case !p.stuck:
	case r.Refused && r.Refusal != "":
		message += `; new pods are refused: "` + r.Refusal + `"`
	case r.Refused || r.incoming.Rejected():
		message += "; new pods are refused"
	case !p.unexplained:
		message += "; " + r.incoming.Obstacle()
	case p.complaint != "":
	case c.Hard():
		message += "; the scheduler found no node, though the constraints leave one, so see the pod's events"
	default:
		message += "; the scheduler found no node"
	}
	if p.complaint != "" {
		message += `; the scheduler says "` + strings.TrimSuffix(p.complaint, ",") + `"`
	}
	return message
}

// unreadyDomains names the domains that have own pods and no Ready one, as a clause.
func (r *Report) unreadyDomains(c *Check) string {
	if r.progress.unready == 0 {
		return ""
	}
	dark := maps.Clone(c.Own)
	for _, p := range r.Pods {
		if domain, ok := r.auditor.domain(p.Node, c.Rule); ok && p.Ready {
			delete(dark, domain)
		}
	}
	domains := slices.Sorted(maps.Keys(dark))
	switch open := func(domain string) bool { return !slices.Contains(c.LeftOut, domain) }; {
	case len(domains) == 0:
		return ""
	case c.TopologyKey == corev1.LabelHostname || slices.ContainsFunc(domains, open):
		return "; no pod is Ready in " + table.Some(domains)
	}
	return "; no pod is Ready in " + c.DescribeClosed(domains)
}
