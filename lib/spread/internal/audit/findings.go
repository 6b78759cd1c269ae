package audit

import (
	"fmt"
	"slices"

	"github.com/stretcher/stretcher/lib/spread/internal/placement"
)

// diagnose adds a constraint's findings. What keeps pods from running comes first.
func (r *Report) diagnose(c *Check) {
	uneven := c.broken() && c.Hard()
	add := func(kind Kind, fault bool, message string) {
		if message == "" {
			return
		}
		f := Finding{Kind: kind, Severity: Risk, Message: message}
		if fault {
			f.Severity = Fault
		}
		c.Findings = append(c.Findings, f)
	}
	p, dead := r.progress, r.deadSelector(c)
	besides := p.unexplained || p.barred               // pods are stuck, whatever the constraints allow
	harms := uneven || p.stuck && !besides && c.Hard() // the constraint has a part in what is wrong now
	ailing := !p.stuck && !c.broken() && p.unready+p.pending+p.missing > 0
	if c.Rejected != nil {
		add(DeadSelector, uneven || p.stuck, dead)
	}
	if besides {
		add(Unfinished, true, r.unfinished(c))
	}
	add(BlockedDomain, harms, r.blockedDomain(c))
	if p.stuck && !besides || ailing {
		add(Unfinished, p.stuck, r.unfinished(c))
	}
	if c.Rejected == nil {
		add(DeadSelector, harms, dead)
	}
	if dead == "" && !c.accepted && c.owners.siblings.besides(r.Workload) > 0 {
		add(Pooled, harms, "the selector also counts "+c.owners.siblings.describe(r.Workload)+
			", so the pool is spread and not this workload")
	}
	if dead == "" && (!c.accepted || c.siblings) && len(c.owners.foreign) > 0 {
		add(ForeignPod, harms, "the selector also counts "+c.owners.foreign.describe(r.Workload)+
			", whose pods stand in for this workload's")
	}
	if dead == "" && !c.accepted {
		add(CrossRevision, uneven && !c.found(BlockedDomain), r.crossRevision(c))
	}
	if !p.stuck && !ailing {
		add(Unfinished, uneven, r.unfinished(c))
	}
	if c.broken() {
		add(Skewed, uneven, r.skewed(c))
	}
	if !c.found(BlockedDomain) {
		add(SingleDomain, false, r.singleDomain(c))
		add(Uncounted, false, r.uncounted(c))
	}
	if !c.found(BlockedDomain, SingleDomain) {
		add(LeftOut, false, r.crowdedOut(c))
	}
}

// skewed describes a broken maxSkew. If there is a finding already, it adds to that one, and returns "".
func (r *Report) skewed(c *Check) string {
	whose := "its own pods are"
	if c.accepted {
		whose = "the pool is"
	}
	harm := fmt.Sprintf("%s at skew %d, over maxSkew %d", whose, c.skew, c.MaxSkew)
	if c.siblings {
		harm = fmt.Sprintf("the pool that it forms with %s is at skew %d, over maxSkew %d",
			c.owners.siblings.describe(r.Workload), c.skew, c.MaxSkew)
	}
	switch {
	case len(c.Findings) > 0:
		c.Findings[0].Message += "; " + harm
		return ""
	case c.Hard():
		return "the selector is right, but " + harm + "; a scale-down or a lost node can cause that"
	}
	return "the selector is right, but " + harm + "; ScheduleAnyway is only a preference"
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
	peak := r.Replicas + min(r.Strategy.Surge, r.Replicas)
	roomy := peak <= len(c.Domains) || r.Replicas <= int(c.MaxSkew) || len(c.Domains) < 2
	if !r.Surges() || slices.Contains(c.MatchLabelKeys, r.RevisionKey()) || roomy && !c.broken() {
		return ""
	}
	which := "a"
	if r.progress.outdated > 0 {
		which = "this"
	}
	return which + " rollout counts the outgoing pods too, as matchLabelKeys lacks " + r.RevisionKey() +
		", and can end uneven"
}
