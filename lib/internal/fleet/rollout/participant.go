// Package rollout is one host's part in its app's fleet. Every deploy reports how it goes, and what is
// live. In a rollout it also waits for a slot, confirms that before each disruptive step, and gives it back:
//
//	Join → (stage) → Admit → (pre) → Continue → (commit) → Committed → (post) → WatchChecks → Leave
package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/job"
)

const (
	// brief is all the time that a request gets when nothing depends on it.
	brief = 5 * time.Second
	// joinPatience outlasts the election of a Consul leader.
	joinPatience = 15 * time.Second
)

// Stop is the error for a deploy that must not happen, through no fault of its own.
type Stop struct {
	Status job.Status
	Reason string
	// Done says that the host already runs the release, so the job's trigger counts as handled.
	Done bool
}

func (s Stop) Error() string { return s.Reason }

var errEmptyAndHalted = errors.New("the rollout was halted before this empty host had a release")

// Participant is one deploy on one host. Without an App it does nothing.
type Participant struct {
	App      string
	Log      *logging.Logger
	Record   *job.Record
	Connect  func() (fleet.Cluster, error)
	LeaseTTL time.Duration
	// Live reads from the host's dest and history what is live now.
	Live func() fleet.Live
	// Yield is asked now and then while the host waits for a slot. An error ends the wait.
	Yield func() error

	app      board.App
	reporter *reporter // nil unless there is a fleet to report to
	service  *service
	host     Host
	rule     *job.Rollout // nil outside a rollout
	slot     *slot        // nil unless the host waits for one, or has one
}

// Host is how things stand on the host when the job arrives.
type Host struct {
	Empty  bool // no release is live
	Forced bool // --force was given
	// Runs reports whether the job's release is live, whole, and passes its manifest's health
	// check. With exactly, no file may differ from the archive either. It may take a while.
	Runs func(ctx context.Context, exactly bool) bool
}

// Join enters the announcement that the job belongs to. It fails only in a rollout, or with a Stop.
func (p *Participant) Join(ctx context.Context, host Host) error {
	p.host = host
	if p.App == "" {
		return nil
	}
	if rule := p.Record.Manifest.Rollout; rule != nil && p.Record.Status == job.Pending {
		return p.joinRollout(ctx, rule)
	}
	limited, cancel := context.WithTimeout(ctx, brief)
	defer cancel()
	e, err := p.enter(limited)
	switch {
	case err != nil:
		p.Log.Warnf("not reporting this deploy: %v", err)
	case p.Record.Status != job.Pending:
	case p.isRepeat(ctx, e):
		return p.skipRepeat()
	default:
		p.Phase(fleet.Staging)
	}
	return nil
}

func (p *Participant) joinRollout(ctx context.Context, rule *job.Rollout) error {
	var e entry
	err := board.Persist(ctx, min(joinPatience, time.Duration(rule.Timeout)), func() (err error) {
		e, err = p.enter(ctx)
		return err
	})
	if err != nil {
		return fmt.Errorf("join the rollout: %w", err)
	}
	p.rule = rule
	switch {
	case e.hadTurn(p.host):
		p.reporter = nil
		reason := fmt.Sprintf("this host has had its turn in this rollout (%s)", e.before.Status)
		return Stop{Status: job.Skipped, Reason: reason, Done: e.before.Status == job.Deployed}
	case p.isRepeat(ctx, e):
		return p.skipRepeat()
	case e.isCurrent() && e.current.Rollout == nil:
		return errors.New("the announcement has no rollout, but the manifest here does; " +
			"app and rollout must not depend on the host")
	case e.isCurrent() && e.current.Resume && p.stillServes(ctx, e.before):
		p.reporter.change(func(r *fleet.Report) { r.Status = job.Deployed })
		const reason = "the rollout was resumed, and this host already has the release"
		return Stop{Status: job.Skipped, Reason: reason, Done: true}
	}
	if len(p.service.instances) == 0 {
		p.reporter.change(func(r *fleet.Report) { r.Excused = true })
	}
	if err := p.stillWanted(e.id, e.current); err != nil {
		return err
	}
	p.Phase(fleet.Staging)
	return nil
}

// isRepeat reports whether the announcement has reached this host twice, and the first deploy still stands.
func (p *Participant) isRepeat(ctx context.Context, e entry) bool {
	if p.host.Forced || e.before.Status != job.Deployed || !e.deliveredBefore() {
		return false
	}
	return p.hasRelease(ctx, e.before, e.bare)
}

// hasRelease asks the host. A release with only commands leaves nothing there, so then the last report tells.
func (p *Participant) hasRelease(ctx context.Context, before fleet.Report, exactly bool) bool {
	if p.Record.Manifest.Src == "" {
		return before.Release == p.Record.Release && before.Status == job.Deployed
	}
	return p.host.Runs(ctx, exactly)
}

func (p *Participant) skipRepeat() error {
	p.reporter = nil
	const reason = "this host has already deployed this announcement; --force deploys it again"
	return Stop{Status: job.Skipped, Reason: reason, Done: true}
}

// stillServes reports whether a resumed rollout can leave this host alone. That
// it once deployed the release is not enough: it must run it, and be healthy, now.
func (p *Participant) stillServes(ctx context.Context, before fleet.Report) bool {
	if p.host.Forced || !p.hasRelease(ctx, before, false) {
		return false
	}
	if len(p.service.instances) == 0 {
		return true
	}
	checks := p.watchChecks(ctx)
	defer checks.Close()
	if checks.await(ctx, 0) != nil {
		return false
	}
	local, err := p.service.checks(ctx)
	return err == nil && !slices.ContainsFunc(local, fleet.Check.IsDrain)
}

// stillWanted returns an error if the announcement with this ID must no longer be followed.
func (p *Participant) stillWanted(id string, current *fleet.Announcement) error {
	switch {
	case current == nil:
		return Stop{Status: job.Superseded, Reason: "the announcement has been deleted"}
	case current.ID != id:
		return Stop{Status: job.Superseded, Reason: "release " + current.Release + " has been announced since"}
	case current.Halted != "":
		return p.halted(current)
	}
	return nil
}

// halted is a failure on an empty host, which must not look well, and after a timeout,
// when no other host has a failure to show. Elsewhere the job is only skipped.
func (p *Participant) halted(an *fleet.Announcement) error {
	switch {
	case p.host.Empty:
		return hint.With(fmt.Errorf("%w: %s", errEmptyAndHalted, an.Halted),
			"run the deploy again, as restarting the watch does, to get the last release that completed")
	case an.Stalled:
		return hint.With(errors.New("the rollout is halted: "+an.Halted),
			"see st-status %[1]s, and go on with st-push --resume %[1]s", p.app.Name)
	default:
		return Stop{Status: job.Skipped, Reason: "the rollout is halted: " + an.Halted}
	}
}

// Phase reports progress, if the board is quick to take it.
func (p *Participant) Phase(phase fleet.Phase) {
	if p.reporter != nil {
		p.readLive()
		p.reporter.progress(phase)
	}
}

func (p *Participant) readLive() {
	live := p.Live()
	p.reporter.change(func(r *fleet.Report) { r.Live = &live })
}

// Committed reports that the release is live, before the post hooks run.
func (p *Participant) Committed() { p.Phase(fleet.Deploying) }

// Failing reports a failure at once, so that no more hosts start while this one rolls back.
func (p *Participant) Failing() {
	p.reporter.change(func(r *fleet.Report) { r.Status, r.Error = job.Failed, p.Record.Error.Message })
	p.Phase(fleet.RollingBack)
}
