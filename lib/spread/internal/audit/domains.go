package audit

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const temporaryAdvice = "; this is temporary, so wait for the nodes and do not loosen the constraint"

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
	case c.Open() == 0 && len(c.LeftOut) > 0:
		return "a new pod can go nowhere: " + keptOut(c)
	case len(c.Domains) == 0:
		return "no node both suits its node selector and affinity, and has all the topology keys"
	case !c.Hard() || r.Replicas == 0 || c.Open() == 0,
		len(c.Blocked) == 0 && !c.TooFewDomains(),
		slices.ContainsFunc(c.Domains, func(domain string) bool { return !c.IsBlocked(domain) && c.Admits(domain) }):
		return ""
	case !c.TooFewDomains():
		holding := c.holding()
		message := fmt.Sprintf("the lowest count stays at %d in %s, so maxSkew lets no further pod go anywhere",
			c.Minimum(c.Counts), c.DescribeClosed(holding))
		if !slices.ContainsFunc(holding, c.ClosedForGood) {
			message += temporaryAdvice
		}
		return message
	case !r.progress.stuck && !c.broken():
		return "" // minDomains limits the number of pods, as its author intended
	}
	message := fmt.Sprintf("minDomains is %d and only %d are eligible, so the minimum is 0 and no further pod fits",
		*c.MinDomains, len(c.Domains))
	if away := c.Away(); away != nil {
		message += "; it lacks " + c.DescribeClosed(away) + temporaryAdvice
	}
	return message
}

// keptOut names the domains that taints close, and says to wait if that is all it takes.
func keptOut(c *Check) string {
	message := "it is kept out of " + c.DescribeClosed(c.LeftOut)
	if !slices.ContainsFunc(c.LeftOut, c.ClosedForGood) {
		message += temporaryAdvice
	}
	return message
}

// uncounted reports a constraint that says nothing of the pods, since none is on a node with its key.
func (r *Report) uncounted(c *Check) string {
	if c.Outside < 2 || len(c.Own) > 0 {
		return ""
	}
	return "all its pods are on nodes without the label " + c.TopologyKey + ", so their spread is unknown"
}

// singleDomain reports a constraint that has only one domain to spread several pods over.
func (r *Report) singleDomain(c *Check) string {
	const noSpread = ", and one domain is no spread: "
	if r.Replicas < 2 && !c.siblings || c.Open() == 0 {
		return ""
	}
	if c.Open() > 1 {
		only := r.incoming.ConfinedTo(r.Workload, c.TopologyKey)
		if only == "" || c.siblings {
			return ""
		}
		return "a new pod can go only to " + only + noSpread + "required pod anti-affinity rules out the rest"
	}
	only := c.Domains[slices.IndexFunc(c.Domains, c.IsOpen)]
	message := "a new pod can go only to " + only + noSpread
	elsewhere := func(n *corev1.Node) bool { return n.Labels[c.TopologyKey] != "" && n.Labels[c.TopologyKey] != only }
	switch {
	case len(c.LeftOut) > 0:
		return message + keptOut(c)
	case slices.ContainsFunc(r.auditor.cluster.Nodes, elsewhere):
		return message + "its node selector, affinity or other topology keys rule out the rest"
	}
	return message + "the cluster has no other"
}

// crowdedOut reports domains that are closed for the time being, where that makes pods share the others.
// Single hosts come and go, and are not worth naming.
func (r *Report) crowdedOut(c *Check) string {
	if c.TopologyKey == corev1.LabelHostname || c.Away() == nil || c.Open() == 0 || r.Replicas <= c.Open() {
		return ""
	}
	return "no new pod can go to " + c.DescribeClosed(c.Away()) + temporaryAdvice
}

// holding returns the blocked domains that hold the minimum down.
func (c *Check) holding() []string {
	least := c.Minimum(c.Counts)
	return slices.DeleteFunc(slices.Clone(c.Blocked), func(domain string) bool { return c.Counts[domain] > least })
}

// honor sets a constraint's node policies to Honor, so that it ignores the nodes that its pod cannot use.
func honor(c *corev1.TopologySpreadConstraint) {
	policy := corev1.NodeInclusionPolicyHonor
	c.NodeTaintsPolicy = &policy
	if c.NodeAffinityPolicy != nil {
		c.NodeAffinityPolicy = &policy
	}
}
