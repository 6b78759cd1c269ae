package audit

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/spread/internal/placement"
)

// progress is how far a workload is from having all its pods current and Ready.
type progress struct {
	pending, unready, outdated, missing int
	stuck                               bool // a pod cannot be created or scheduled now
}

func (r *Report) readProgress() progress {
	p := progress{missing: max(r.Replicas-len(r.Pods), 0)}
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
		p.stuck = p.stuck || pod.Unschedulable
	}
	p.stuck = p.stuck || r.Refused ||
		p.pending+p.missing > 0 && r.incoming.Stuck() ||
		p.outdated > 0 && r.incoming.Rejected()
	return p
}

func (p progress) unfinished() bool { return p.stuck || p.pending+p.unready+p.missing > 0 }

func (r *Report) diagnose(c *Check) {
	severity := Risk
	if c.broken() || r.progress.stuck {
		severity = Fault
	}
	add := func(kind Kind, message string) {
		if message != "" {
			c.Findings = append(c.Findings, Finding{Kind: kind, Severity: severity, Message: message})
		}
	}
	add(DeadSelector, r.deadSelector(c))
	if len(c.Findings) == 0 && !c.accepted {
		if c.owners.siblings.besides(r.Workload) > 0 {
			add(Pooled, "the selector also counts "+c.owners.siblings.describe(r.Workload)+
				", so the pool is spread and not this workload")
		}
		if len(c.owners.foreign) > 0 {
			add(ForeignPod, "the selector also counts "+c.owners.foreign.describe(r.Workload)+
				", whose pods stand in for this workload's")
		}
		add(CrossRevision, r.crossRevision(c))
	}
	add(BlockedDomain, r.blockedDomain(c))
	add(Unfinished, r.unfinished(c))
	if !c.broken() {
		return
	}
	whose := "its own pods are"
	if c.accepted {
		whose = "the pool is"
	}
	harm := fmt.Sprintf("%s at skew %d, over maxSkew %d", whose, c.skew, c.MaxSkew)
	switch {
	case len(c.Findings) > 0:
		c.Findings[0].Message += "; " + harm
	case c.Hard():
		add(Skewed, "the selector is right, but "+harm+", as a scale-down or a lost node can leave things")
	default:
		add(Skewed, "the selector is right, but "+harm+"; ScheduleAnyway is only a preference")
	}
}

func (r *Report) deadSelector(c *Check) string {
	switch {
	case c.Rejected != nil:
		return fmt.Sprintf("the API server refuses to create its pods: %v", c.Rejected)
	case c.LabelSelector == nil:
		return "the constraint has no labelSelector, so it counts nothing"
	case c.Selector.Empty():
		return "the selector is empty, so it counts nothing"
	case !c.Self && len(c.Tally.Pods) > 0:
		return "the selector does not match the workload's own pods, and counts others"
	case !c.Self:
		return "the selector does not match the workload's own pods, and counts nothing"
	}
	if key := r.RevisionKey(); placement.Mentions(c.LabelSelector, key) {
		rolled, _ := placement.Selector(c.TopologySpreadConstraint, r.rolledLabels())
		if !rolled.Matches(r.rolledLabels()) {
			return "the selector names one " + key + ", so it will not match the pods of the next rollout"
		}
	}
	return ""
}

// crossRevision reports a constraint that counts old and new pods together during a rollout.
// That is harmless if the rollout removes pods before it adds them, or always finds an empty domain.
func (r *Report) crossRevision(c *Check) string {
	roomy := r.Replicas < len(c.Domains) || r.Replicas <= int(c.MaxSkew) || len(c.Domains) < 2
	if !r.Surges || slices.Contains(c.MatchLabelKeys, r.RevisionKey()) || roomy && !c.broken() {
		return ""
	}
	which := "a"
	if r.progress.outdated > 0 {
		which = "this"
	}
	return which + " rollout counts the outgoing pods too, as matchLabelKeys lacks " + r.RevisionKey() +
		", and can end uneven"
}

// blockedDomain reports domains that hold the minimum count and cannot take a pod,
// when maxSkew keeps the pod out of every other domain.
func (r *Report) blockedDomain(c *Check) string {
	if len(c.Domains) == 0 {
		return "no node that its pods may use has the label " + c.TopologyKey
	}
	if !c.Hard() || r.Replicas == 0 || len(c.Blocked) == len(c.Domains) || len(c.Blocked) == 0 && !c.TooFewDomains() {
		return ""
	}
	if slices.ContainsFunc(c.Domains, func(domain string) bool { return !c.IsBlocked(domain) && c.Admits(domain) }) {
		return ""
	}
	if c.TooFewDomains() {
		if !r.progress.stuck && !c.broken() {
			return "" // minDomains limits the number of pods, as its author intended
		}
		return fmt.Sprintf("minDomains is %d and only %d are eligible, so the minimum is 0 and no further pod fits",
			*c.MinDomains, len(c.Domains))
	}
	least := c.Minimum(c.Counts)
	holding := slices.DeleteFunc(slices.Clone(c.Blocked), func(domain string) bool { return c.Counts[domain] > least })
	return fmt.Sprintf("the minimum is held at %d by %s, where the nodes are cordoned, tainted or ruled out, "+
		"so no further pod fits anywhere", least, table.Some(holding))
}

func (r *Report) unfinished(c *Check) string {
	p := r.progress
	if !p.unfinished() {
		return ""
	}
	var parts []string
	note := func(n int, what string) {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, what))
		}
	}
	note(p.pending, "Pending without a node")
	note(p.unready, "not Ready")
	note(p.missing, "not created")
	note(p.outdated, "of an older revision")
	message := strings.Join(append([]string{fmt.Sprintf("%d wanted", r.Replicas)}, parts...), ", ")
	switch {
	case !p.stuck:
	case r.Refused || r.incoming.Rejected():
		message += "; new pods are refused"
	case r.incoming.Stuck():
		message += "; no node passes the constraints, affinity and taints"
	case c.Hard():
		message += "; the scheduler found no node, though the constraints leave one, so see the pod's events"
	default:
		message += "; the scheduler found no node"
	}
	return "not all pods are running: " + message
}

// honor sets a constraint's node policies to Honor, so that it ignores the nodes that its pod cannot use.
func honor(c *corev1.TopologySpreadConstraint) {
	policy := corev1.NodeInclusionPolicyHonor
	c.NodeTaintsPolicy = &policy
	if c.NodeAffinityPolicy != nil {
		c.NodeAffinityPolicy = &policy
	}
}
