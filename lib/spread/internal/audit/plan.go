package audit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
	"github.com/stretcher/stretcher/lib/spread/internal/placement"
)

// Step is a repair that worked in a simulation, or a warning against one that did not.
type Step struct {
	Action   string   `json:"action"` // roll, uncordon, delete, cordon, wait or trap
	Message  string   `json:"message"`
	Commands []string `json:"commands,omitempty"`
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
	var steps []Step
	if c.found(BlockedDomain) {
		steps = r.uncordon(c)
	}
	if slices.ContainsFunc(c.Findings, func(f Finding) bool { return f.Patch != nil }) {
		steps = append(steps, r.roll(i))
	}
	switch {
	case !c.broken() || c.accepted:
	case r.progress.unfinished() || r.progress.outdated > 0:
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
	if requiresPodAffinity(r.Spec.Affinity) {
		for n := range steps {
			steps[n].Message += " (its required pod affinity was not simulated)"
		}
	}
	return steps
}

func requiresPodAffinity(a *corev1.Affinity) bool {
	if a == nil {
		return false
	}
	return a.PodAffinity != nil && len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 ||
		a.PodAntiAffinity != nil && len(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0
}

// earlier returns the rebalancing steps of the broken constraints before i.
func (r *Report) earlier(i int) (steps []Step) {
	for n, c := range r.Checks[:i] {
		if c.broken() && !c.accepted {
			steps = append(steps, r.rebalance(n)...)
		}
	}
	return steps
}

func (s Step) deletes() bool { return s.Action == "delete" || s.Action == "cordon" }

// uncordon proposes to uncordon nodes in blocked domains, if the next pod then has a node.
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
	if nodes == nil || r.auditor.scheduler.Cordoned(false, nodes...).Incoming(r.Namespace, r.next, r.Spec).Stuck() {
		return nil
	}
	return []Step{{
		Action:   "uncordon",
		Message:  "if the cordon has served its purpose, lift it: the next pod then has a node",
		Commands: []string{"kubectl uncordon " + strings.Join(names, " ")},
	}}
}

// roll simulates a rollout under the patched constraints. Each pod goes to the feasible node
// that is worst for the spread, so the result does not depend on the scheduler's scoring.
func (r *Report) roll(i int) Step {
	next := r.rolledLabels()
	rule := r.auditor.scheduler.Incoming(r.Namespace, next, r.patched).Rules[i]
	hard := r.patched // soft constraints filter nothing, and would only multiply the nodes to try
	hard.Constraints = slices.DeleteFunc(slices.Clone(hard.Constraints), func(c corev1.TopologySpreadConstraint) bool {
		return !placement.IsHard(c)
	})
	in := r.auditor.scheduler.Incoming(r.Namespace, next, hard)
	old, own := r.Pods, map[string]int{}
	retire := func(keep int) {
		for ; len(old) > max(keep, 0); old = old[1:] {
			in.Remove(old[0])
		}
	}
	for placed := range r.Replicas {
		switch {
		case r.Recreate:
			retire(0)
		case r.Surges:
			retire(r.Replicas - placed)
		default:
			retire(r.Replicas - placed - 1)
		}
		node, domain := cluster.Unbound, ""
		for n := range in.Feasible() {
			if d, _ := r.auditor.domain(n, rule); node == cluster.Unbound || own[d] > own[domain] {
				node, domain = n, d
			}
		}
		if node == cluster.Unbound {
			return trap("the fix alone is not enough: its rollout would find no node for pod %d of %d",
				placed+1, r.Replicas)
		}
		in.Add(next, node)
		own[domain]++
	}
	message := "apply the fix: "
	if r.Held != "" {
		message = "apply the fix, and have the pods replaced, as " + r.Held + ": "
	} else if r.Kind == cluster.StatefulSet && r.progress.pending > 0 {
		message = "apply the fix, and delete the Pending pods, for which a StatefulSet would wait: "
	}
	switch skew := (&Check{Rule: rule}).skewOf(own); {
	case !rule.Hard():
		message += "the rollout then prefers the emptier domains, which ScheduleAnyway does not guarantee"
	case r.Volumes:
		message += "the right pods are then counted, but persistent volumes can keep a pod where it is, or Pending"
	case skew > int(rule.MaxSkew):
		message += fmt.Sprintf("the rollout places every pod, but can end at skew %d, so audit again", skew)
	default:
		message += "the rollout places every pod, and ends within maxSkew over " + table.Some(rule.Domains)
	}
	return Step{"roll", message, []string{r.PatchCommand()}}
}

// move is a deletion, and the node on which the replacement lands.
type move struct {
	pod *cluster.Pod
	to  int
}

// rebalance proposes deleting pods of the fullest domain, as long as it is certain where their replacements go.
func (r *Report) rebalance(i int) []Step {
	const mostMoves = 10
	c, own := r.Checks[i], maps.Clone(r.Checks[i].Own)
	var steps []Step
	var moves []move
	for c.skewOf(own) > int(c.MaxSkew) {
		pod, from := r.surplusPod(c, own, moves)
		if pod == nil {
			break
		}
		node := r.auditor.cluster.Nodes[pod.Node]
		remove := fmt.Sprintf("kubectl -n %s delete pod %s", quote(r.Namespace), quote(pod.Name))
		forced := func(domains []string) bool {
			return len(domains) > 0 &&
				!slices.ContainsFunc(domains, func(d string) bool { return own[d] >= own[from]-1 })
		}
		nodes, domains := r.replacement(r.auditor.scheduler, c, moves, pod)
		if forced(domains) {
			message := fmt.Sprintf("delete %s in %s: its replacement is forced into %s",
				pod.Name, from, either(domains))
			steps = append(steps, Step{"delete", message, []string{remove}})
		} else {
			steps = append(steps, deletionTrap(c, pod, describeLanding(domains, from)))
			if node.Spec.Unschedulable {
				break
			}
			nodes, domains = r.replacement(r.auditor.scheduler.Cordoned(true, pod.Node), c, moves, pod)
			if !forced(domains) {
				return append(steps,
					trap("cordoning %s first does not help: the replacement %s",
						node.Name, describeLanding(domains, from)))
			}
			name := quote(node.Name)
			steps = append(steps, Step{
				Action: "cordon",
				Message: fmt.Sprintf("with %s cordoned, the replacement is forced into %s; uncordon once it has a node",
					node.Name, either(domains)),
				Commands: []string{"kubectl cordon " + name, remove, r.waitCommand(), "kubectl uncordon " + name},
			})
		}
		own[from]--
		own[domains[0]]++
		moves = append(moves, move{pod, nodes[0]})
		if (len(nodes) > 1 || len(moves) == mostMoves) && c.skewOf(own) > int(c.MaxSkew) {
			return append(steps, wait("then audit again: the next step depends on where that pod lands"))
		}
		if last := &steps[len(steps)-1]; last.Action == "delete" && c.skewOf(own) > int(c.MaxSkew) {
			// Without the wait, pasting all the commands would take several pods down at once.
			last.Commands = append(last.Commands, r.waitCommand())
		}
	}
	return steps
}

// waitCommand is a shell command that waits until a deleted pod has been replaced.
func (r *Report) waitCommand() string {
	if r.Held != "" { // kubectl has no rollout status for a ReplicaSet or for OnDelete
		return fmt.Sprintf("kubectl -n %s wait %s --for=jsonpath='{.status.readyReplicas}'=%d --timeout=10m",
			quote(r.Namespace), quote(r.String()), r.Replicas)
	}
	return fmt.Sprintf("kubectl -n %s rollout status %s", quote(r.Namespace), quote(r.String()))
}

// surplusPod picks a pod of the fullest domain that has not been moved yet.
func (r *Report) surplusPod(c *Check, own map[string]int, moves []move) (pod *cluster.Pod, from string) {
	for _, p := range r.Pods {
		domain, ok := r.auditor.domain(p.Node, c.Rule)
		moved := slices.ContainsFunc(moves, func(m move) bool { return m.pod == p })
		if ok && !moved && (pod == nil || own[domain] > own[from]) {
			pod, from = p, domain
		}
	}
	return pod, from
}

// replacement returns the nodes and domains that could take a deleted pod's replacement, after the earlier moves.
func (r *Report) replacement(
	s *placement.Scheduler, c *Check, moves []move, pod *cluster.Pod,
) (nodes []int, domains []string) {
	in := s.Incoming(r.Namespace, r.next, r.Spec)
	for _, m := range moves {
		in.Remove(m.pod)
		in.Add(r.next, m.to)
	}
	in.Remove(pod)
	for n := range in.Feasible() {
		domain, _ := r.auditor.domain(n, c.Rule)
		nodes, domains = append(nodes, n), append(domains, domain)
	}
	slices.Sort(domains)
	return nodes, slices.Compact(domains)
}

func deletionTrap(c *Check, pod *cluster.Pod, landing string) Step {
	if !c.Hard() {
		return trap("deleting %s is not sure to help, as ScheduleAnyway forces nothing: its replacement %s",
			pod.Name, landing)
	}
	return trap("deleting %s is a trap: its replacement %s", pod.Name, landing)
}

func either(domains []string) string {
	if len(domains) <= 3 {
		return strings.Join(domains, " or ")
	}
	return "one of " + table.Some(domains)
}

// describeLanding says where the replacement of a pod in the domain from may go.
func describeLanding(domains []string, from string) string {
	switch {
	case len(domains) == 0:
		return "would stay Pending"
	case !slices.Contains(domains, from):
		return "may go to " + either(domains) + ", which need not lessen the skew"
	case len(domains) == 1:
		return "can only go back to " + from
	}
	return "may go back to " + from
}
