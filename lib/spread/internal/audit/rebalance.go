package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
	"github.com/stretcher/stretcher/lib/spread/internal/placement"
)

// noDomain stands for the domain of a node that lacks the topology key.
const noDomain = "a node without the label"

// move is a deletion, and the node on which the replacement lands.
type move struct {
	pod *cluster.Pod
	to  int
}

// landing is where the replacement of a deleted pod can go.
type landing struct {
	nodes    []int
	domains  []string
	obstacle string // why it can go nowhere

	unbalances string // the key of another constraint whose skew it can make worse
	always     bool   // it does so on every node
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
		next, to := r.deletion(c, own, moves, pod)
		steps = append(steps, next...)
		if to.nodes == nil {
			break
		}
		own[from]--
		own[to.domains[0]]++
		moves = append(moves, move{pod, to.nodes[0]})
		if (len(to.nodes) > 1 || len(moves) == mostMoves || c.siblings) && c.skewOf(own) > int(c.MaxSkew) {
			return append(steps, wait("then audit again: the next step depends on where that pod lands"))
		}
		if last := &steps[len(steps)-1]; last.Action == "delete" && c.skewOf(own) > int(c.MaxSkew) {
			// Without the wait, pasting all the commands would take several pods down at once.
			last.Commands = append(last.Commands, r.waitCommand())
		}
	}
	return steps
}

// deletion returns the steps that move a pod to an emptier domain, with where it lands.
// If there is no sure way, the steps are only warnings, and the landing is empty.
func (r *Report) deletion(c *Check, own map[string]int, moves []move, pod *cluster.Pod) ([]Step, landing) {
	node := r.auditor.cluster.Nodes[pod.Node]
	from, name := node.Labels[c.TopologyKey], quote(node.Name)
	remove := fmt.Sprintf("kubectl -n %s delete pod %s", quote(r.Namespace), quote(pod.Name))
	to := r.replacement(r.auditor.scheduler, c, moves, pod)
	if to.helps(own, from) {
		message := fmt.Sprintf("delete %s in %s: its replacement is forced into %s", pod.Name, from, either(to.domains))
		return []Step{{Action: "delete", Message: message + r.cost(to), Commands: []string{remove}}}, to
	}
	steps := []Step{deletionTrap(c, pod, to.describe(from))}
	if node.Spec.Unschedulable {
		return steps, landing{}
	}
	to = r.replacement(r.auditor.scheduler.Cordoned(true, pod.Node), c, moves, pod)
	if !to.helps(own, from) {
		useless := trap("cordoning %s first does not help: the replacement %s", node.Name, to.describe(from))
		return append(steps, useless), landing{}
	}
	return append(steps, Step{
		Action: "cordon",
		Message: fmt.Sprintf("with %s cordoned, the replacement is forced into %s%s; uncordon once it has a node",
			node.Name, either(to.domains), r.cost(to)),
		Commands: []string{"kubectl cordon " + name, remove, r.waitCommand(), "kubectl uncordon " + name},
	}), to
}

// helps reports whether the replacement is sure to land in a domain that is emptier than the one it leaves.
func (l landing) helps(own map[string]int, from string) bool {
	useless := func(domain string) bool { return domain == noDomain || own[domain] >= own[from]-1 }
	return len(l.domains) > 0 && !slices.ContainsFunc(l.domains, useless) && !l.always
}

// cost says what a deletion costs, as clauses.
func (r *Report) cost(to landing) (clauses string) {
	if r.Replicas == 1 {
		clauses += "; the workload is down meanwhile"
	}
	if to.unbalances != "" {
		clauses += "; on some of those nodes it unbalances " + to.unbalances
	}
	return clauses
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
	if c.siblings {
		pods = []*cluster.Pod{r.surplusSibling(c)}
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

// surplusSibling picks the pod to delete from a pool of siblings: one in the fullest domain, and free to leave it
// if any is. All of them pick the same pod, so that only one is deleted.
func (r *Report) surplusSibling(c *Check) *cluster.Pod {
	if c.owners.mover != nil {
		return c.owners.mover
	}
	count := func(p *cluster.Pod) int {
		domain, _ := r.auditor.domain(p.Node, c.Rule)
		return c.Counts[domain]
	}
	pods := slices.DeleteFunc(slices.Clone(c.Tally.Pods), func(p *cluster.Pod) bool {
		return c.owners.siblings[p.Owner] == 0
	})
	most := count(slices.MaxFunc(pods, func(a, b *cluster.Pod) int { return count(a) - count(b) }))
	pods = slices.DeleteFunc(pods, func(p *cluster.Pod) bool { return count(p) < most })
	free := slices.IndexFunc(pods, func(p *cluster.Pod) bool { return r.auditor.canLeave(p, c.TopologyKey) })
	c.owners.mover = pods[max(free, 0)]
	return c.owners.mover
}

// canLeave reports whether a pod's replacement could be in another domain.
func (a *Auditor) canLeave(p *cluster.Pod, key string) bool {
	w := p.Owner
	if w.Volumes || w.Inferred || w.Paused {
		return false
	}
	in := a.scheduler.Incoming(w.Namespace, w.NextLabels(), w.Spec)
	in.Remove(p)
	for n := range in.Feasible() {
		if a.cluster.Nodes[n].Labels[key] != a.cluster.Nodes[p.Node].Labels[key] {
			return true
		}
	}
	return false
}

// replacement returns where a deleted pod's replacement can go, after the earlier moves.
func (r *Report) replacement(s *placement.Scheduler, c *Check, moves []move, pod *cluster.Pod) landing {
	in := s.Incoming(r.Namespace, r.next, r.Spec)
	for _, m := range moves {
		in.Remove(m.pod)
		in.Add(m.to)
	}
	in.Remove(pod)
	to := landing{always: true}
	for n := range in.Feasible() {
		domain, _ := r.auditor.domain(n, c.Rule)
		to.nodes, to.domains = append(to.nodes, n), append(to.domains, cmp.Or(domain, noDomain))
		if to.always || to.unbalances == "" {
			key := r.unbalanced(c, append(slices.Clip(moves), move{pod, n}))
			to.unbalances, to.always = cmp.Or(to.unbalances, key), to.always && key != ""
		}
	}
	if to.nodes == nil {
		return landing{obstacle: in.Obstacle()}
	}
	slices.Sort(to.domains)
	to.domains = slices.Compact(to.domains)
	return to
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

// describe says why the replacement of a pod in the domain from does not help.
func (l landing) describe(from string) string {
	switch {
	case len(l.domains) == 0:
		return "would stay Pending, as " + l.obstacle
	case l.always:
		return "would unbalance " + l.unbalances
	case !slices.Contains(l.domains, from):
		return "may go to " + either(l.domains) + ", which need not lessen the skew"
	case len(l.domains) == 1:
		return "can only go back to " + from
	}
	return "may go back to " + from
}
