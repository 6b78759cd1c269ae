package rollout

import (
	"errors"
	"fmt"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/job"
)

// Stop is the error for a deploy that must not happen, through no fault of its own.
type Stop struct {
	Status job.Status
	Reason string
	// Done says that the host already runs the release, so the job's trigger counts as handled.
	Done bool
	held bool
}

func (s Stop) Error() string { return s.Reason }

var errEmptyAndHalted = errors.New("the rollout was halted before this empty host had a release")

// following is the announcement that a host follows, until that is superseded or halted, or the host is held.
type following struct {
	app, id string
	node    string
	empty   bool // the host has no release
}

func (p *Participant) following() following {
	return following{app: p.App, id: p.id, node: p.service.node, empty: p.host.Empty}
}

// check returns an error if the announcement must no longer be followed.
func (f following) check(v *fleet.View) error {
	switch current := v.Announcement; {
	case current == nil:
		return Stop{Status: job.Superseded, Reason: "the announcement has been deleted"}
	case current.ID != f.id:
		return Stop{Status: job.Superseded, Reason: "release " + current.Release + " has been announced since"}
	case current.Halted != "" && !v.Orders.IsHeld(f.node):
		return f.halted(current)
	}
	return held(v, f.node)
}

// held returns a Stop if a host must keep what it has.
func held(v *fleet.View, node string) error {
	if !v.Orders.IsHeld(node) {
		return nil
	}
	return Stop{Status: job.Skipped, Reason: "this host is held " + v.Orders.Holds[node].Explain(), held: true}
}

// halted is a failure on an empty host, which must not look well, and after a timeout,
// when no other host has a failure to show. Elsewhere the job is only skipped.
func (f following) halted(an *fleet.Announcement) error {
	switch {
	case f.empty:
		return hint.With(fmt.Errorf("%w: %s", errEmptyAndHalted, an.Halted),
			"run the deploy again, as restarting the watch does, to get the last release that completed")
	case an.Stalled:
		return hint.With(errors.New("the rollout is halted: "+an.Halted),
			"see st-status %[1]s, and go on with st-fleet resume %[1]s", f.app)
	default:
		return Stop{Status: job.Skipped, Reason: "the rollout is halted: " + an.Halted}
	}
}
