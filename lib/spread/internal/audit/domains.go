package audit

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stretcher/stretcher/lib/internal/command/table"
)

const passingAdvice = "; this should pass, so wait for the nodes and do not loosen the constraint"

// blockedDomain reports domains that hold the minimum count and cannot take a pod,
// when maxSkew keeps the pod out of every other domain.
func (r *Report) blockedDomain(c *Check) string {
	switch {
	case len(c.Missing) > 0:
		message := "no node that its pods may use has the label " + strings.Join(c.Missing, " or ")
		if !slices.Contains(c.Missing, c.TopologyKey) {
			message += ", without which this constraint does not count a node either"
		}
		return message
	case len(c.Domains) == 0 && len(c.LeftOut) > 0:
		return "its pods can go nowhere: they are kept out of " + c.describeClosed(c.LeftOut)
	case len(c.Domains) == 0:
		return "no node both suits its node selector and affinity, and has all the topology keys"
	case !c.Hard() || r.Replicas == 0 || len(c.Blocked) == len(c.Domains),
		len(c.Blocked) == 0 && !c.TooFewDomains(),
		slices.ContainsFunc(c.Domains, func(domain string) bool { return !c.IsBlocked(domain) && c.Admits(domain) }):
		return ""
	case !c.TooFewDomains():
		holding := c.holding()
		message := fmt.Sprintf("the minimum is held at %d by %s, so no further pod fits anywhere",
			c.Minimum(c.Counts), c.describeClosed(holding))
		if !slices.ContainsFunc(holding, c.closedForGood) {
			message += passingAdvice
		}
		return message
	case !r.progress.stuck && !c.broken():
		return "" // minDomains limits the number of pods, as its author intended
	}
	message := fmt.Sprintf("minDomains is %d and only %d are eligible, so the minimum is 0 and no further pod fits",
		*c.MinDomains, len(c.Domains))
	if passing := c.passing(); passing != nil {
		message += "; it lacks " + c.describeClosed(passing) + passingAdvice
	}
	return message
}

// singleDomain reports a constraint that has only one domain to spread several pods over.
func (r *Report) singleDomain(c *Check) string {
	if r.Replicas < 2 && !c.siblings || len(c.Domains)-len(c.Blocked) != 1 {
		return ""
	}
	only := c.Domains[slices.IndexFunc(c.Domains, func(domain string) bool { return !c.IsBlocked(domain) })]
	message := "new pods can go only to " + only + ", and one domain is no spread"
	elsewhere := func(n *corev1.Node) bool { return n.Labels[c.TopologyKey] != "" && n.Labels[c.TopologyKey] != only }
	switch {
	case len(c.LeftOut) > 0 && !slices.ContainsFunc(c.LeftOut, c.closedForGood):
		return message + ": they are kept out of " + c.describeClosed(c.LeftOut) + passingAdvice
	case len(c.LeftOut) > 0:
		return message + ": they are kept out of " + c.describeClosed(c.LeftOut)
	case slices.ContainsFunc(r.auditor.cluster.Nodes, elsewhere):
		return message + ": its node selector, affinity or other topology keys rule out the rest"
	}
	return message + ": the cluster has no other"
}

// leftOut reports domains that are closed for the time being, where that makes pods share the others.
func (r *Report) leftOut(c *Check) string {
	passing := slices.DeleteFunc(slices.Clone(c.leftOut()), c.closedForGood)
	open := len(c.Domains) - len(c.Blocked)
	if len(passing) == 0 || open == 0 || r.Replicas <= open {
		return ""
	}
	return "no new pod can go to " + c.describeClosed(passing) + passingAdvice
}

// leftOut returns the domains that taints close. Single hosts come and go, and are not worth naming.
func (c *Check) leftOut() []string {
	if c.TopologyKey == corev1.LabelHostname {
		return nil
	}
	return c.LeftOut
}

// holding returns the blocked domains that hold the minimum down.
func (c *Check) holding() []string {
	least := c.Minimum(c.Counts)
	return slices.DeleteFunc(slices.Clone(c.Blocked), func(domain string) bool { return c.Counts[domain] > least })
}

// passing returns the domains that are closed for the time being, or nil.
func (c *Check) passing() (domains []string) {
	for _, domain := range c.LeftOut {
		if !c.closedForGood(domain) {
			domains = append(domains, domain)
		}
	}
	return domains
}

// awaitsNodes reports whether a finding is about domains that are closed for the time being.
func (c *Check) awaitsNodes() bool {
	return c.passing() != nil && c.found(BlockedDomain, LeftOut, SingleDomain)
}

func (c *Check) closedForGood(domain string) bool { return !c.Closed[domain].Passing }

// describeClosed names domains with the reason why they take no pod.
func (c *Check) describeClosed(domains []string) string {
	var reasons []string
	for _, domain := range domains {
		reasons = append(reasons, c.Closed[domain].Reason)
	}
	slices.Sort(reasons)
	return table.Some(domains) + ", where the nodes are " + strings.Join(slices.Compact(reasons), " or ")
}

// honor sets a constraint's node policies to Honor, so that it ignores the nodes that its pod cannot use.
func honor(c *corev1.TopologySpreadConstraint) {
	policy := corev1.NodeInclusionPolicyHonor
	c.NodeTaintsPolicy = &policy
	if c.NodeAffinityPolicy != nil {
		c.NodeAffinityPolicy = &policy
	}
}
