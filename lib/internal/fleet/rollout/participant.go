// Package rollout is one host's part in its app's fleet. Every deploy reports how it goes.
// In a rollout it also waits for a slot, drains, waits for its checks, and gives the slot back:
//
//	Join → (stage) → Admit → (pre, commit, post) → WatchChecks → (health) → Leave
package rollout

import (
	"context"
	"errors"
	"fmt"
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
}

func (s Stop) Error() string { return s.Reason }

// Participant is one deploy on one host. For a manifest without app it does nothing.
type Participant struct {
	Log      *logging.Logger
	Record   *job.Record
	Connect  func() (fleet.Cluster, error)
	LeaseTTL time.Duration
	// Yield is asked now and then while the host waits for a slot. An error ends the wait.
	Yield func() error

	app      board.App
	reporter *reporter // nil unless there is a fleet to report to
	service  *service
	rule     *job.Rollout // nil unless this deploy needs a slot
	host     Host
	rollback bool
}

// Host is how things stand on the host when the job arrives.
type Host struct {
	HasRelease bool // the job's release is live
	Empty      bool // no release is
	Forced     bool // --force was given
}

// Join enters the announcement that the job belongs to. It can fail only in a rollout.
func (p *Participant) Join(ctx context.Context, host Host) error {
	p.host = host
	m := p.Record.Manifest
	switch {
	case m == nil || m.App == "":
		return nil
	case m.Rollout == nil || p.Record.Status != job.Pending || p.Record.InsteadOf != "":
		p.joinToReport(ctx)
		return nil
	default:
		return p.joinRollout(ctx, m.Rollout)
	}
}

// IsRollback reports whether the job was announced as a rollback of the fleet.
func (p *Participant) IsRollback() bool { return p.rollback }

func (p *Participant) joinToReport(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, brief)
	defer cancel()
	if _, err := p.enter(ctx); err != nil {
		p.Log.Warnf("not reporting this deploy: %v", err)
	} else if p.Record.Status == job.Pending {
		p.Phase(fleet.Staging)
	}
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
	switch {
	case e.hadTurn(p.host):
		p.reporter = nil
		return Stop{job.Skipped, fmt.Sprintf("this host has had its turn in this rollout (%s)", e.before.Status)}
	case e.isCurrent() && e.current.Resume && p.host.HasRelease:
		p.reporter.change(func(r *fleet.Report) { r.Status = job.Deployed })
		return Stop{job.Skipped, "the rollout was resumed, and this host already has the release"}
	case len(p.service.instances) == 0:
		p.Log.Infof("no slot is needed: %s is no instance of %s yet", p.service.node, p.service.population)
		p.reporter.change(func(r *fleet.Report) { r.Excused = true })
		if e.current.Release == p.Record.Release && e.current.Halted != "" {
			return p.halted(e.current)
		}
	case e.isCurrent() && e.current.Rollout == nil:
		return errors.New("the announcement has no rollout, but the manifest here does; " +
			"app and rollout must not depend on the host")
	default:
		p.rule = rule
		if err := p.stillWanted(e.id, e.current); err != nil {
			return err
		}
	}
	p.Phase(fleet.Staging)
	return nil
}

// entry is what a host finds when it joins.
type entry struct {
	id      string              // of the job's announcement
	current *fleet.Announcement // which may be a newer one
	before  fleet.Report        // of the last run on this host
}

func (e entry) isCurrent() bool { return e.current != nil && e.current.ID == e.id }

// hadTurn finds the second delivery of an announcement that came by key and by event.
// The report of the first turn must stand, since it may be a failure that counts.
func (e entry) hadTurn(host Host) bool {
	finished := e.isCurrent() && e.before.Announcement == e.id && e.before.Phase == fleet.Done && e.before.Admitted
	return finished && !host.Empty && (e.current.Halted != "" || len(e.current.Triggers) > 1 && !host.Forced)
}

// enter finds the job's announcement, and starts this run's report.
func (p *Participant) enter(ctx context.Context) (e entry, err error) {
	e.before, err = p.connect(ctx)
	if err != nil {
		return e, err
	}
	report := fleet.Report{Release: p.Record.Release, Status: job.Pending}
	if len(p.service.instances) > 0 {
		report.Population = p.service.population.String()
	}
	if p.Record.InsteadOf != "" { // belongs to no announcement
		p.reporter = p.newReporter(report)
		return e, nil
	}
	e.current, e.id, err = p.app.Join(ctx, p.Record)
	if err != nil {
		return e, err
	}
	p.rollback = e.isCurrent() && e.current.Rollback
	if !e.isCurrent() && e.before.Announcement == e.current.ID && p.Record.Manifest.Rollout != nil {
		p.reporter = nil // a superseded job leaves the report about the newer announcement standing
		return e, nil
	}

	// The caller holds the app's lock, so the run that made the last report is over. If it died with a
	// slot, that must go on counting. Otherwise a host that comes back would hide that the release killed it.
	b := e.before
	report.Announcement = e.id
	report.Crashed = b.Announcement == e.id && (b.Crashed || b.Slot && !b.Excused && !b.Failed())
	r := p.newReporter(report)
	if b.Lease != "" {
		if err := r.takeOver(ctx, b.Lease); err != nil {
			return e, err
		}
	}
	p.reporter = r
	return e, nil
}

// connect finds this host's name and instances, and returns its last report.
func (p *Participant) connect(ctx context.Context) (fleet.Report, error) {
	m := p.Record.Manifest
	cluster, err := p.Connect()
	if err != nil {
		return fleet.Report{}, err
	}
	node, err := cluster.NodeName(ctx)
	if err != nil {
		return fleet.Report{}, err
	}
	p.app = board.On(cluster, m.App)
	p.service = &service{cluster: cluster, log: p.Log, node: node, population: fleet.PopulationOf(m.App, m.Rollout)}
	// Without a rollout, the instances only tell st-status whom to expect.
	if _, err := p.service.findInstances(ctx); err != nil && m.Rollout != nil {
		return fleet.Report{}, err
	}
	return p.app.Report(ctx, node)
}

// stillWanted returns an error if the announcement with this ID must no longer be followed.
func (p *Participant) stillWanted(id string, current *fleet.Announcement) error {
	switch {
	case current == nil:
		return Stop{job.Superseded, "the announcement has been deleted"}
	case current.ID != id:
		return Stop{job.Superseded, "release " + current.Release + " has been announced since"}
	case current.Halted != "":
		return p.halted(current)
	}
	return nil
}

// halted is a failure on an empty host, which must not look well, and after a timeout,
// when no other host has a failure to show. Elsewhere the job is only skipped.
func (p *Participant) halted(an *fleet.Announcement) error {
	switch {
	case an.Stalled:
		return hint.With(errors.New("the rollout is halted: "+an.Halted),
			"see st-status %[1]s, and go on with st-push --resume %[1]s", p.app.Name)
	case p.host.Empty:
		return hint.With(errors.New("the rollout was halted before this empty host had a release: "+an.Halted),
			"run the deploy again, as restarting the watch does, to get the last release that completed")
	default:
		return Stop{job.Skipped, "the rollout is halted: " + an.Halted}
	}
}

// Phase reports progress, if the board is quick to take it.
func (p *Participant) Phase(phase fleet.Phase) {
	if p.reporter != nil {
		p.reporter.progress(phase)
	}
}

// Failing reports a failure at once, so that no more hosts start while this one rolls back.
func (p *Participant) Failing() {
	p.reporter.change(func(r *fleet.Report) { r.Status, r.Error = job.Failed, p.Record.Error.Message })
	p.Phase(fleet.RollingBack)
}
