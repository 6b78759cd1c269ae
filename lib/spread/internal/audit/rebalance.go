package audit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
	"github.com/stretcher/stretcher/lib/spread/internal/placement"
)

// move is a deletion, and the node on which the replacement lands.
type move struct {
	pod *cluster.Pod
	to  int
}

// rebalance proposes deleting pods of the fullest domain, as long as it is certain where their replacements go.
func (r *Report) rebalance(i int) []Step {
	const mostMoves = 10
	c, own := r.Checks[i], maps.Clone(r.Checks[i].Own)
	if c.siblings {
		own = maps.Clone(c.Counts)
	}
	var steps []Step
	var moves []move
	for c.skewOf(own) > int(c.MaxSkew) {
		pod, from := r.surplusPod(c, own, moves)
		if pod == nil {
			break
		}
		if pod.Owner != r.Workload {
			return append(steps, wait(fmt.Sprintf("leave this pod: the plan of %s comes next", pod.Owner)))
		}
		node := r.auditor.cluster.Nodes[pod.Node]
		remove := fmt.Sprintf("kubectl -n %s delete pod %s", quote(r.Namespace), quote(pod.Name))
		forced := func(domains []string) bool {
			return len(domains) > 0 &&
				!slices.ContainsFunc(domains, func(d string) bool { return own[d] >= own[from]-1 })
		}
		nodes, domains, obstacle := r.replacement(r.auditor.scheduler, c, moves, pod)
		if forced(domains) {
			message := fmt.Sprintf("delete %s in %s: its replacement is forced into %s",
				pod.Name, from, either(domains))
			if r.Replicas == 1 {
				message += "; the workload is down until then"
			}
			steps = append(steps, Step{Action: "delete", Message: message, Commands: []string{remove}})
		} else {
			steps = append(steps, deletionTrap(c, pod, describeLanding(domains, from, obstacle)))
			if node.Spec.Unschedulable {
				break
			}
			nodes, domains, obstacle = r.replacement(r.auditor.scheduler.Cordoned(true, pod.Node), c, moves, pod)
			if !forced(domains) {
				return append(steps,
					trap("cordoning %s first does not help: the replacement %s",
						node.Name, describeLanding(domains, from, obstacle)))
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
		if (len(nodes) > 1 || len(moves) == mostMoves || c.siblings) && c.skewOf(own) > int(c.MaxSkew) {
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
	pods := r.Pods
	if c.siblings { // all of them pick the same pod, so that only one is deleted
		pods = slices.DeleteFunc(slices.Clone(c.Tally.Pods), func(p *cluster.Pod) bool {
			return c.owners.siblings[p.Owner] == 0
		})
	}
	for _, p := range pods {
		domain, ok := r.auditor.domain(p.Node, c.Rule)
		moved := slices.ContainsFunc(moves, func(m move) bool { return m.pod == p })
		if ok && !moved && (pod == nil || own[domain] > own[from]) {
			pod, from = p, domain
		}
	}
	return pod, from
}

// replacement returns the nodes and domains that could take a deleted pod's replacement, after the earlier moves.
// If there are none, it says why.
func (r *Report) replacement(
	s *placement.Scheduler, c *Check, moves []move, pod *cluster.Pod,
) (nodes []int, domains []string, obstacle string) {
	in := s.Incoming(r.Namespace, r.next, r.Spec)
	for _, m := range moves {
		in.Remove(m.pod)
		in.Add(m.to)
	}
	in.Remove(pod)
	for n := range in.Feasible() {
		domain, _ := r.auditor.domain(n, c.Rule)
		nodes, domains = append(nodes, n), append(domains, domain)
	}
	slices.Sort(domains)
	if nodes == nil {
		return nil, nil, in.Obstacle()
	}
	return nodes, slices.Compact(domains), ""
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
func describeLanding(domains []string, from, obstacle string) string {
	switch {
	case len(domains) == 0:
		return "would stay Pending, as " + obstacle
	case !slices.Contains(domains, from):
		return "may go to " + either(domains) + ", which need not lessen the skew"
	case len(domains) == 1:
		return "can only go back to " + from
	}
	return "may go back to " + from
}
