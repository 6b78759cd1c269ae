package operator

import (
	"context"
	"fmt"
	"slices"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/job"
)

// Decision is what a person says of a once hook that has failed, or whose outcome is unknown.
type Decision string

// The decisions.
const (
	Retry Decision = "retry"
	Done  Decision = "done"
)

// checkDecision refuses a resume that lacks a decision which it needs, or has one which it does not.
func checkDecision(app board.App, v *board.View, once Decision) error {
	switch run := v.UnsettledOnce(); {
	case run != nil && once == "":
		return hint.With(fmt.Errorf("cannot resume: %s", run.Problem()), "see what it did, then run it again with "+
			"st-fleet resume %[1]s --once=retry, or go on without it with st-fleet resume %[1]s --once=done", app.Name)
	case run == nil && once != "":
		return hint.With(board.ErrNothingToSettle, "leave out --once; see st-status %s", app.Name)
	}
	return nil
}

// checkReversible refuses to undo a release of which an irreversible hook has started.
func (op *Operator) checkReversible(v *board.View, undone []string, force bool) error {
	release, hook, found := v.Irreversible(undone)
	if !found {
		return nil
	}
	err := fmt.Errorf("release %s is irreversible: %s has started", release, hook)
	if force {
		op.Log.Warnf("%v; going back past it, as --force asks", err)
		return nil
	}
	return hint.With(err, "announce a fix; if the older release works with what that hook did, give --force")
}

// warnOfStepBack is for a push of an earlier release by its URL, which no guard of a rollback sees.
func (op *Operator) warnOfStepBack(v *board.View, p *Plan) {
	an, earlier := v.Announcement, func(past fleet.Identity) bool { return past.Release == p.next.Release }
	if p.entry.Action != fleet.Push || an == nil || !slices.ContainsFunc(an.Past, earlier) {
		return
	}
	if release, hook, found := v.Irreversible(releasesAfter(p.next.Release, an, nil)); found {
		op.Log.Warnf("this goes back past release %s, which is irreversible: %s has started", release, hook)
	}
}

// HasOnceHook reports whether the record's manifest has a once hook. One that cannot be read has none.
func (op *Operator) HasOnceHook(ctx context.Context) bool {
	data, err := op.manifestText(ctx)
	if err != nil {
		return false
	}
	m, _, err := manifest.Preview(data)
	return err == nil && hasOnceHook(m)
}

func hasOnceHook(m *job.Manifest) bool { return hasHook(m, func(h job.Hook) bool { return h.Once }) }

// hasHook looks at every list and at the health command.
func hasHook(m *job.Manifest, match func(job.Hook) bool) bool {
	for _, list := range job.HookLists() {
		if slices.ContainsFunc(m.Commands.Hooks(list), match) {
			return true
		}
	}
	return m.Health != nil && match(m.Health.Hook())
}
