package audit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
	"github.com/stretcher/stretcher/lib/spread/internal/placement"
)

// Step is a repair that worked in a simulation, or a warning against one that did not.
type Step struct {
	Action   string   `json:"action"` // roll, uncordon, delete, cordon, wait or trap
	Message  string   `json:"message"`
	Commands []string `json:"commands,omitempty"`

	NotSimulated []string `json:"not_simulated,omitempty"`

	Withholds bool `json:"-"` // it repeats why the fix is withheld
}

// trap returns a step that warns against a repair.
func trap(format string, args ...any) Step {
	return Step{Action: "trap", Message: fmt.Sprintf(format, args...)}
}

// wait returns a step that says why to wait and audit again.
func wait(message string) Step { return Step{Action: "wait", Message: message} }

// PatchCommand is the shell command that applies the patch.
func (r *Report) PatchCommand() string {
	return fmt.Sprintf("kubectl -n %s patch %s --type %s -p %s",
		quote(r.Namespace), quote(r.String()), PatchType, quote(string(r.Patch)))
}

func quote(word string) string {
	if strings.Trim(word, "abcdefghijklmnopqrstuvwxyz0123456789-./") == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// Plan simulates the repairs of the workload's constraint i. Each starts from the
// cluster as it was read, except that a deletion follows the one before it.
func (r *Report) Plan(i int) []Step {
	c := r.Checks[i]
	if c.plan == nil {
		c.plan = new(r.plan(i))
	}
	return *c.plan
}

func (r *Report) plan(i int) []Step {
	c := r.Checks[i]
	var steps []Step
	if c.found(BlockedDomain) {
		steps = r.uncordon(c)
	}
	if steps == nil && r.outage.what != "" && (c.broken() || c.found(BlockedDomain, LeftOut, SingleDomain)) {
		steps = append(steps, wait("wait for "+r.outage.places+" to be back or replaced; then audit again"))
	}
	for _, f := range c.Findings {
		if f.Withheld != "" {
			steps = append(steps, Step{Action: "trap", Message: "no fix now: " + f.Withheld, Withholds: true})
			break
		}
		if f.Patch != nil {
			steps = append(steps, r.roll(i))
			break
		}
	}
	switch {
	case !c.broken() || c.accepted && !c.siblings || r.outage.what != "":
	case r.progress.unfinished():
		steps = append(steps, wait("delete nothing until all pods are current and Ready; then audit again"))
	case r.Inferred:
		steps = append(steps, trap("deleting a pod may be a trap: how a %s replaces it is not simulated", r.Kind))
	case r.Paused || slices.ContainsFunc(r.Pods, func(p *cluster.Pod) bool { return !r.IsCurrent(p) }):
		steps = append(steps,
			trap("deleting a pod may be a trap: %s, so the replacement may be of another template than expected",
				r.Held))
	case r.Volumes:
		steps = append(steps,
			trap("deleting a pod may be a trap: its persistent volume can tie the replacement to the same place"))
	case slices.ContainsFunc(r.earlier(i), Step.deletes):
		steps = append(steps,
			wait("the deletions for an earlier constraint change these counts too; audit again after them"))
	default:
		steps = append(steps, r.rebalance(i)...)
	}
	for n := range steps {
		if steps[n].Commands != nil || steps[n].Action == "roll" {
			steps[n].NotSimulated = r.NotSimulated()
		}
	}
	return steps
}

// earlier returns the rebalancing steps of the broken constraints before i.
func (r *Report) earlier(i int) (steps []Step) {
	for n, c := range r.Checks[:i] {
		if c.broken() && (!c.accepted || c.siblings) {
			steps = append(steps, r.rebalance(n)...)
		}
	}
	return steps
}

func (s Step) deletes() bool { return s.Action == "delete" || s.Action == "cordon" }

// uncordon proposes to uncordon nodes in blocked domains, if every pod that waits then gets a node.
// It leaves out the nodes that could not take the pod anyway.
func (r *Report) uncordon(c *Check) []Step {
	var nodes []int
	var names []string
	for n, node := range r.auditor.cluster.Nodes {
		domain, ok := node.Labels[c.TopologyKey]
		if ok && node.Spec.Unschedulable && c.IsBlocked(domain) && placement.SuitsUncordoned(node, r.Spec) {
			nodes, names = append(nodes, n), append(names, quote(node.Name))
		}
	}
	if nodes == nil {
		return nil
	}
	in := r.auditor.scheduler.Cordoned(false, nodes...).Incoming(r.Namespace, r.next, r.Spec)
	if in.Stuck() || in.Roll(r.remainder()).Stall != nil {
		return nil
	}
	return []Step{{
		Action:   "uncordon",
		Message:  "if the cordon has served its purpose, lift it: every pod then has a node",
		Commands: []string{"kubectl uncordon " + strings.Join(names, " ")},
	}}
}

// remainder is what the workload's controller has yet to do.
func (r *Report) remainder() placement.Rollout {
	rest := placement.Rollout{Strategy: r.Strategy, Replicas: r.Replicas}
	for _, p := range r.Pods {
		if !r.IsCurrent(p) && r.Held == "" {
			rest.Old = append(rest.Old, p)
		} else if !p.Pending {
			rest.Kept++
		}
	}
	return rest
}

// roll describes how the fix's rollout ends for constraint i.
func (r *Report) roll(i int) Step {
	step, rule := Step{Action: "roll", Message: "apply the fix: "}, r.rolled[i]
	if r.Patchable() {
		step.Commands = []string{r.PatchCommand()}
	}
	if r.Held != "" {
		step.Message = "apply the fix, and have the pods replaced, as " + r.Held + ": "
	} else if pending := r.awaited(); pending != "" {
		step.Message = "apply the fix, and delete the Pending pods, for which a StatefulSet would wait: "
		if r.Patchable() {
			step.Commands = append(step.Commands, pending)
		}
	}
	switch skew := r.outcome.Skew[i]; {
	case !rule.Hard():
		step.Message += "the rollout then prefers the emptier domains, which ScheduleAnyway does not guarantee"
	case r.Volumes:
		step.Message += "the right pods are then counted, but persistent volumes can keep a pod where it is, or Pending"
	case skew > int(rule.MaxSkew):
		step.Message += fmt.Sprintf("the rollout places every pod, but can end at skew %d, so audit again", skew)
	case len(rule.Domains) == 1:
		step.Message += "the rollout places every pod, all in " + rule.Domains[0]
	default:
		step.Message += "the rollout places every pod, and ends within maxSkew over " + table.Some(rule.Domains)
	}
	return step
}
