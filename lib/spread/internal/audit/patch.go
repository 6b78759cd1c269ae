package audit

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/spread/internal/cluster"
	"github.com/stretcher/stretcher/lib/spread/internal/placement"
)

// buildPatch builds one patch for all findings, and gives it only if its rollout is sure to end.
// A merge patch replaces the whole list of constraints, so separate patches would undo each other.
func (r *Report) buildPatch() {
	spec := r.Spec
	spec.Constraints = nil
	var resolved []*Finding
	for _, c := range r.Checks {
		fixed, cured := r.fix(c)
		spec.Constraints = append(spec.Constraints, fixed)
		for i := range c.Findings {
			switch f := &c.Findings[i]; {
			case slices.Contains(cured, f.Kind):
				resolved = append(resolved, f)
			case (f.Kind == Pooled || f.Kind == ForeignPod) && r.alone(c):
				f.Message += "; with one replica it has nothing to spread alone, so if that is meant, use --ignore"
			case f.Kind == Pooled || f.Kind == ForeignPod || f.Kind == DeadSelector:
				f.Message += "; no label of its pods sets them apart, so add one to the template and the selector"
			}
		}
	}
	if len(resolved) == 0 {
		return
	}
	r.Withheld = r.rehearse(&spec)
	if r.Withheld != "" {
		for _, f := range resolved {
			f.Withheld = r.Withheld
		}
		return
	}
	r.Fixed, _ = json.Marshal(spec.Constraints) // these types always encode
	if !r.Inferred && !r.Injected {
		r.Patch = fmt.Appendf(nil, `{"spec":{"template":{"spec":{"topologySpreadConstraints":%s}}}}`, r.Fixed)
	}
	r.addNotes(spec)
	notSimulated := r.NotSimulated()
	for _, f := range resolved {
		f.Notes, f.NotSimulated = r.Notes, notSimulated
		if r.Patch != nil {
			f.Patch, f.PatchType = r.Patch, PatchType
		}
		if !r.Patchable() {
			f.Constraints = r.Fixed
		}
	}
}

// Patchable reports whether there is a fix, and it belongs in the workload's own object.
func (r *Report) Patchable() bool { return r.Patch != nil && !r.Operated }

// Source names the place from which the constraints come, if that is not the workload's own object.
func (r *Report) Source() string {
	switch {
	case r.Injected:
		return "the webhook or policy that adds the constraints"
	case r.Operated:
		return "the spec of " + r.Manager + ", which owns this object and would undo a patch"
	}
	return "the spec of " + r.String()
}

func (r *Report) rollout() placement.Rollout {
	return placement.Rollout{Strategy: r.Strategy, Replicas: r.Replicas, Old: r.Pods}
}

func (r *Report) incomingAfter(spec cluster.PodSpec) *placement.Incoming {
	return r.auditor.scheduler.Incoming(r.Namespace, r.rolledLabels(), spec)
}

// rehearse simulates the rollout of a spec, and says why it must not be started, or returns "".
// If nodes that are closed for good would stall the rollout or the next pod, it has the spec ignore them.
func (r *Report) rehearse(spec *cluster.PodSpec) string {
	in := r.incomingAfter(*spec)
	switch {
	case in.Rejected():
		return "the API server would refuse the pods even with it"
	case r.progress.unexplained:
		return "it would start a rollout while pods are stuck for another reason"
	case r.Strategy.Ordered && r.progress.unready > 0:
		return "a StatefulSet's rollout would wait for the pods that are not Ready"
	}
	r.outcome = in.Roll(r.rollout())
	honored := r.honorClosed(spec, in)
	if honored != "" {
		in = r.incomingAfter(*spec)
		r.outcome = in.Roll(r.rollout())
	}
	if r.outcome.Stall != nil {
		return r.describeStall(in)
	}
	if r.outage.what != "" {
		return "it would start a rollout while " + r.outage.what + "; audit again when the nodes are back"
	}
	emptied, harmful := r.emptied()
	if harmful {
		return emptied
	}
	r.note(honored != "", "the fix also sets nodeTaintsPolicy: Honor, so as not to wait for "+honored)
	r.note(emptied != "", emptied)
	r.rolled = in.Rules
	return ""
}

// honorClosed makes the hard constraints ignore the domains that are closed for good, if the rollout
// stalled or leaves room for no further pod. It describes those domains, or returns "".
func (r *Report) honorClosed(spec *cluster.PodSpec, in *placement.Incoming) (closed string) {
	for i, rule := range in.Rules {
		full := r.outcome.Stall != nil || r.Replicas >= rule.Open()*int(rule.MaxSkew)
		if full && rule.Hard() && !rule.TooFewDomains() && slices.ContainsFunc(rule.Blocked, rule.ClosedForGood) {
			honor(&spec.Constraints[i])
			closed = rule.DescribeClosed(rule.Blocked)
		}
	}
	return closed
}

func (r *Report) describeStall(in *placement.Incoming) string {
	stall := r.outcome.Stall
	which := fmt.Sprintf("pod %d of %d", stall.Pod, r.Replicas)
	if stall.Surge {
		which = "the surge pod"
	}
	message := fmt.Sprintf("its rollout can stall with no node for %s, as %s", which, stall.Obstacle)
	yielding := r.rollout()
	yielding.Unavailable = 1
	switch {
	case r.outage.what != "":
		return message + "; " + r.outage.what + ", so audit again when they are back"
	case in.AwayNodes() != nil:
		return message + "; audit again when these nodes are back in service: " + table.Some(in.AwayNodes())
	case r.Strategy.Unavailable > 0 || in.Roll(yielding).Stall != nil:
		return message
	case r.Replicas == 1:
		return message + "; with maxUnavailable 1 it would end, but each rollout would take the only pod down"
	}
	return message + "; with maxUnavailable 1 it would end, so set that and audit again"
}

func (r *Report) note(applies bool, text string) {
	if applies {
		r.Notes = append(r.Notes, text)
	}
}

// ManagerNote is the note for an object that a tool manages.
func (r *Report) ManagerNote() string {
	return r.Manager + " manages this object and may undo a patch; make the same change there"
}

// addNotes says what the fix runs into.
func (r *Report) addNotes(spec cluster.PodSpec) {
	r.note(r.Manager != "" && r.Patchable(), r.ManagerNote())
	r.note(r.Strategy.Recreate, "its strategy is Recreate, so the fix stops all its pods before it starts new ones")
	r.note(r.Held != "", "the fix reaches only the pods that are replaced, and "+r.Held)
	r.note(r.Injected, "the fix reaches only new pods, so restart the workload afterwards")
	r.note(r.progress.unready > 0, "some pods are not Ready; if new ones do not become Ready either, the rollout stops")
	r.note(r.Replicas == 1 && slices.ContainsFunc(r.Checks, func(c *Check) bool { return c.found(DeadSelector) }),
		"with one replica this spreads nothing; to keep it apart from other workloads, select a label that they share")
	r.note(r.outcome.Sampled, "the rollout can go too many ways to try them all; it ended in each one tried")
	if command := r.awaited(); command != "" {
		r.note(true, "a StatefulSet waits for its Pending pods, so then run: "+command)
	}
	if r.Volumes {
		r.note(true, r.volumeWarning(spec))
	}
	for i, rule := range r.rolled {
		if skew := r.outcome.Skew[i]; skew > int(rule.MaxSkew) {
			r.note(true, fmt.Sprintf("the rollout can end at skew %d by %s, so audit again", skew, rule.TopologyKey))
		}
	}
}

// awaited returns the command that deletes the Pending pods for which a StatefulSet's rollout would wait, or "".
func (r *Report) awaited() string {
	if !r.Strategy.Ordered || r.progress.pending == 0 {
		return ""
	}
	words := []string{"kubectl -n", quote(r.Namespace), "delete pod"}
	for _, p := range r.Pods {
		if p.Pending {
			words = append(words, quote(p.Name))
		}
	}
	return strings.Join(words, " ")
}

// volumeWarning says what volumes can do to the rollout. The dump does not say where they can be attached.
func (r *Report) volumeWarning(spec cluster.PodSpec) string {
	for _, rule := range r.rolled {
		pinned := r.rollout()
		pinned.Pin = rule.TopologyKey
		if rule.Hard() && pinned.Ordered && r.incomingAfter(spec).Roll(pinned).Stall != nil {
			return "check its persistent volumes first: if they are tied to their " + rule.TopologyKey +
				", the fix leaves a pod Pending until its volume is moved"
		}
	}
	return "its persistent volumes can keep a pod where it is, or leave it Pending under the fix"
}
