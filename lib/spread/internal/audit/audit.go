// Package audit compares what each spread constraint counts with what its
// workload owns, names the faults, and works out the fix and the repair.
package audit

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
	"github.com/stretcher/stretcher/lib/spread/internal/placement"
)

// Kind is what a finding is about.
type Kind string

// The kinds of finding.
const (
	Pooled        Kind = "pooled"
	ForeignPod    Kind = "foreign-pod"
	CrossRevision Kind = "cross-revision"
	DeadSelector  Kind = "dead-selector"
	BlockedDomain Kind = "blocked-domain"
	Skewed        Kind = "skewed"
	Unfinished    Kind = "unfinished"
	SingleDomain  Kind = "single-domain"
	LeftOut       Kind = "left-out"
	Uncounted     Kind = "uncounted"
)

// Severity says whether a finding already does harm (a fault), or only could (a risk).
type Severity string

// The severities.
const (
	Fault Severity = "fault"
	Risk  Severity = "risk"
)

// PatchType is the --type that kubectl patch needs. A strategic merge would keep
// the wrong labels of a selector, and confuse constraints with one topologyKey.
const PatchType = "merge"

// Finding is one thing wrong with a constraint.
type Finding struct {
	Kind      Kind            `json:"kind"`
	Severity  Severity        `json:"severity"`
	Message   string          `json:"message"`
	Patch     json.RawMessage `json:"patch,omitempty"`
	PatchType string          `json:"patch_type,omitempty"`

	Constraints json.RawMessage `json:"constraints,omitempty"` // the fix, where there is no template to patch

	Notes        []string `json:"notes,omitempty"` // what to know before applying the fix
	NotSimulated []string `json:"not_simulated,omitempty"`
	Withheld     string   `json:"withheld,omitempty"` // why a fix that exists is not given
}

// Worst is the highest severity among findings, or "".
func Worst(findings []Finding) (worst Severity) {
	for _, f := range findings {
		if worst != Fault {
			worst = f.Severity
		}
	}
	return worst
}

// Report is the audit of one workload.
type Report struct {
	*cluster.Workload
	Checks   []*Check
	Fixed    json.RawMessage // the corrected list of constraints, if it fixes a finding and its rollout ends
	Patch    json.RawMessage // sets that list, unless the constraints come from no template
	Notes    []string        // what to know before applying the fix
	Withheld string          // why there is no fix, though a finding has one

	auditor  *Auditor
	next     labels.Set
	incoming *placement.Incoming
	rolled   []*placement.Rule // the rules after the fix
	outcome  placement.Outcome // of the fix's rollout
	progress progress
	outage   outage
}

// Severity is the worst of the workload's findings, or "".
func (r *Report) Severity() Severity {
	var all []Finding
	for _, c := range r.Checks {
		all = append(all, c.Findings...)
	}
	return Worst(all)
}

// Check is the audit of one constraint.
type Check struct {
	*placement.Rule
	Own      map[string]int // by domain, without zeros
	Outside  int            // own pods on nodes that lack the topology key
	Findings []Finding

	owners   *countedOwners
	accepted bool // it counts other workloads' pods, and is meant to
	siblings bool // that is so because they all have one replica
	skew     int
	plan     *[]Step // once it has been made
}

// AllDomains are the eligible domains, and any others that hold own pods.
func (c *Check) AllDomains() []string {
	all := slices.Clip(c.Domains)
	for domain := range c.Own {
		if !c.Has(domain) {
			all = append(all, domain)
		}
	}
	if len(all) > len(c.Domains) {
		slices.Sort(all)
	}
	return all
}

func (c *Check) broken() bool { return c.skew > int(c.MaxSkew) }

func (c *Check) found(kinds ...Kind) bool {
	return slices.ContainsFunc(c.Findings, func(f Finding) bool { return slices.Contains(kinds, f.Kind) })
}

// skewOf returns the skew of counts, which has no zeros. The fullest domain counts even
// if it is no longer eligible. For a soft constraint, the minimum leaves out the domains
// that cannot take the pod.
func (c *Check) skewOf(counts map[string]int) int {
	open := len(c.Domains)
	if !c.Hard() {
		open = c.Open()
	}
	if len(counts) == 0 || open == 0 {
		return 0
	}
	most := slices.Max(slices.Collect(maps.Values(counts)))
	eligible := maps.Clone(counts)
	maps.DeleteFunc(eligible, func(domain string, _ int) bool {
		return !c.Has(domain) || !c.Hard() && c.IsBlocked(domain)
	})
	if len(eligible) < open || c.TooFewDomains() {
		return most
	}
	return most - slices.Min(slices.Collect(maps.Values(eligible)))
}

// Auditor audits the workloads of one cluster.
type Auditor struct {
	cluster       *cluster.Cluster
	scheduler     *placement.Scheduler
	ownersByTally map[*placement.Tally]*countedOwners
}

// New returns the auditor of a cluster.
func New(c *cluster.Cluster) *Auditor {
	return &Auditor{c, placement.New(c), map[*placement.Tally]*countedOwners{}}
}

// Audit checks each constraint of a workload. With pooling, counting other workloads' pods is no finding.
func (a *Auditor) Audit(w *cluster.Workload, pooling bool) *Report {
	r := &Report{Workload: w, auditor: a, next: w.NextLabels()}
	r.incoming = a.scheduler.Incoming(w.Namespace, r.next, w.Spec)
	r.progress = r.readProgress()
	for _, rule := range r.incoming.Rules {
		r.Checks = append(r.Checks, r.count(rule, pooling))
	}
	for _, c := range r.Checks {
		r.diagnose(c)
	}
	if r.Severity() != "" {
		r.outage = r.findOutage()
	}
	r.buildPatch()
	return r
}

func (r *Report) count(rule *placement.Rule, pooling bool) *Check {
	c := &Check{Rule: rule, Own: map[string]int{}, Findings: []Finding{}, owners: r.auditor.ownersOf(rule)}
	// Pods of older revisions do not add to the skew under matchLabelKeys, or in a domain that is no longer eligible.
	byRevision := r.Kind != cluster.StatefulSet && slices.Contains(c.MatchLabelKeys, r.RevisionKey())
	judged := map[string]int{}
	for _, p := range r.Pods {
		if domain, ok := r.auditor.domain(p.Node, rule); ok {
			c.Own[domain]++
			if r.IsCurrent(p) || !byRevision && c.Has(domain) {
				judged[domain]++
			}
		} else if p.Node != cluster.Unbound {
			c.Outside++
		}
	}
	c.siblings = !pooling && c.Self && r.Replicas == 1 && c.owners.singles && c.owners.siblings.besides(r.Workload) > 0
	c.accepted = c.siblings || pooling && c.owners.hasStrangers(r.Workload)
	if c.accepted {
		judged = c.Counts
	}
	c.skew = c.skewOf(judged)
	return c
}

// alone reports whether the workload has one replica, and its constraint counts other workloads.
// A selector of its own would then spread nothing.
func (r *Report) alone(c *Check) bool {
	return r.Replicas == 1 && c.owners.hasStrangers(r.Workload)
}

// Remarks says what a reader should know of a constraint, though it is no finding.
func (r *Report) Remarks(c *Check) (remarks []string) {
	if r.Injected {
		remarks = append(remarks, "read from the newest pod, as the template has no constraint")
	}
	if c.siblings && !c.broken() {
		remarks = append(remarks, "spread as one pool with "+c.owners.siblings.describe(r.Workload)+
			"; each has one replica, so that is taken to be meant, as with --ignore")
	}
	if c.TopologyKey != corev1.LabelHostname && c.LeftOut != nil && !c.found(LeftOut, BlockedDomain, SingleDomain) {
		remarks = append(remarks, "no new pod can go to "+c.DescribeClosed(c.LeftOut))
	}
	if r.outage.unsaid && len(c.Findings) > 0 {
		remarks = append(remarks, r.outage.what)
	}
	return remarks
}

func (a *Auditor) domain(node int, rule *placement.Rule) (string, bool) {
	return a.label(node, rule.TopologyKey)
}

func (a *Auditor) label(node int, key string) (string, bool) {
	if node == cluster.Unbound {
		return "", false
	}
	value, ok := a.cluster.Nodes[node].Labels[key]
	return value, ok
}
