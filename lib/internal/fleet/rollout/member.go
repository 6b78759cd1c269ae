// Package rollout is a host's part in its app's fleet: it reports to Consul, and
// in a rollout it waits for a slot, drains, and gives the slot back.
package rollout

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/census"
	"github.com/stretcher/stretcher/lib/job"
)

const (
	// brief is all the time that a report gets when nothing depends on it.
	brief = 5 * time.Second
	// joinPatience outlasts the election of a Consul leader.
	joinPatience = 15 * time.Second
)

// Stop is the error for a deploy that is not to happen, through no fault of its own.
type Stop struct {
	Status job.Status
	Reason string
}

func (s Stop) Error() string { return s.Reason }

// Member is one deploy on one host. For a manifest without app it does nothing.
type Member struct {
	Log        *logging.Logger
	Record     *job.Record
	SessionTTL time.Duration
	// Yield is asked now and then while the host waits for a slot, and ends the wait with an error.
	Yield func() error

	app        fleet.App
	node       string
	rule       *job.Rollout // nil unless this deploy takes its turn
	population census.Population
	instances  []string // the IDs of this host's instances
	drained    []string // those that this run has put in maintenance mode
	host       Host
	before     fleet.Report // the last run's
	joined     bool         // there is someone to report to
	back       bool         // the job's announcement is a rollback
	silent     bool         // a report has failed, so none is tried before the last

	mu      sync.Mutex
	report  fleet.Report
	session *session
}

// Host is how things stand on the host as the job arrives.
type Host struct {
	HasRelease bool // the job's release is live
	Empty      bool // no release is
	Forced     bool // --force was given
}

// Join enters the announcement that the job belongs to. Only in a rollout can it fail.
func (m *Member) Join(ctx context.Context, host Host) error {
	m.host = host
	manifest := m.Record.Manifest
	if manifest == nil || manifest.App == "" {
		return nil
	}
	if manifest.Rollout == nil || m.Record.Status != job.Pending || m.Record.InsteadOf != "" {
		ctx, cancel := context.WithTimeout(ctx, brief)
		defer cancel()
		if _, err := m.join(ctx); err != nil {
			m.Log.Warnf("not reporting this deploy: %v", err)
		} else if m.Record.Status == job.Pending {
			m.Phase(fleet.Staging)
		}
		return nil
	}

	var current *fleet.Announcement
	err := fleet.Persist(ctx, min(joinPatience, time.Duration(manifest.Rollout.Timeout)), func() (err error) {
		current, err = m.join(ctx)
		return err
	})
	if err != nil {
		return fmt.Errorf("join the rollout: %w", err)
	}
	// An announcement by key and by event comes twice. The report of the first turn must stand: it may be a failure that counts.
	if b := m.before; b.Announcement == current.ID && b.Announcement == m.report.Announcement && b.Phase == fleet.Done && b.Admitted && !host.Empty &&
		(current.Halted != "" || len(current.Triggers) > 1 && !host.Forced) {
		m.joined = false
		return Stop{job.Skipped, fmt.Sprintf("this host has had its turn in this rollout (%s)", b.Status)}
	}
	if current.ID == m.report.Announcement && current.Resume && host.HasRelease {
		m.report.Status = job.Deployed
		return Stop{job.Skipped, "the rollout was resumed, and this host already has the release"}
	}
	if len(m.instances) == 0 {
		m.Log.Infof("no slot is needed: %s is no instance of %s yet", m.node, m.population)
		if m.report.Excused = true; current.Release == m.Record.Release && current.Halted != "" {
			return m.halted(current)
		}
	} else if m.rule = manifest.Rollout; current.Rollout != nil || current.ID != m.report.Announcement {
		if err := m.checkCurrent(current); err != nil {
			return err
		}
	} else {
		return errors.New("the announcement has no rollout, but the manifest here does; app and rollout must not depend on the host")
	}
	m.Phase(fleet.Staging)
	return nil
}

// GoesBack reports whether the job was announced as a rollback of the fleet.
func (m *Member) GoesBack() bool { return m.back }

func (m *Member) join(ctx context.Context) (*fleet.Announcement, error) {
	if err := m.connect(ctx); err != nil {
		return nil, err
	}
	return m.enter(ctx)
}

// enter returns the current announcement, which need not be the job's.
func (m *Member) enter(ctx context.Context) (*fleet.Announcement, error) {
	before, err := m.app.Report(ctx, m.node)
	if err != nil {
		return nil, err
	}
	m.before, m.report = before, fleet.Report{Release: m.Record.Release, Status: job.Pending}
	if len(m.instances) > 0 {
		m.report.Member = m.population.String()
	}
	if m.Record.InsteadOf != "" { // part of no announcement
		m.joined = true
		return nil, nil
	}
	current, id, err := m.app.Join(ctx, m.Record)
	if err != nil {
		return nil, err
	}
	// The caller holds the app's lock, so whatever run made the last report is over. If
	// it died with a slot, that must go on counting, or a host that comes back
	// would wipe out the sign that the release killed it.
	m.report.Announcement, m.back = id, id == current.ID && current.Rollback
	m.report.Crashed = before.Announcement == id && (before.Crashed || before.Slot && !before.Excused && !before.Failed())
	// A job that has been overtaken leaves the report of a newer one standing.
	m.joined = id == current.ID || before.Announcement != current.ID || m.Record.Manifest.Rollout == nil
	if before.Session != "" && m.joined {
		if err := m.app.Put(ctx, m.node, m.withPhase(fleet.Staging)); err != nil {
			return nil, err
		}
		m.destroy(ctx, before.Session)
	}
	return current, nil
}

func (m *Member) connect(ctx context.Context) (err error) {
	manifest := m.Record.Manifest
	if m.app, err = fleet.Connect(manifest.App); err != nil {
		return err
	}
	if m.node, err = m.nodeName(ctx); err != nil {
		return err
	}
	m.population = m.app.Population(manifest.Rollout)
	if m.instances, err = m.localInstances(ctx); manifest.Rollout == nil {
		return nil // they only tell whom st-status still expects
	}
	return err
}

// checkCurrent returns an error if the job's announcement is no longer to be followed.
func (m *Member) checkCurrent(current *fleet.Announcement) error {
	switch {
	case current == nil:
		return Stop{job.Superseded, "the announcement has been deleted"}
	case current.ID != m.report.Announcement:
		return Stop{job.Superseded, "release " + current.Release + " has been announced since"}
	case current.Halted != "":
		return m.halted(current)
	}
	return nil
}

// halted is a failure only on an empty host, and after a stall, when no other host has one to raise.
func (m *Member) halted(an *fleet.Announcement) error {
	if m.host.Empty && !an.Stalled { // it must not look as if all were well
		return hint.With(errors.New("the rollout was halted before this empty host had a release: "+an.Halted),
			"run the deploy again, as restarting the watch does, to get the last release that completed")
	}
	if an.Stalled {
		return hint.With(errors.New("the rollout is halted: "+an.Halted), "see st-status %[1]s, and go on with st-push --resume %[1]s", m.app.Name)
	}
	return Stop{job.Skipped, "the rollout is halted: " + an.Halted}
}

func (m *Member) withPhase(phase fleet.Phase) fleet.Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.report.Phase = phase
	return m.report
}

// Phase reports progress, if Consul is quick to take it.
func (m *Member) Phase(phase fleet.Phase) {
	if m.withPhase(phase); !m.joined || m.silent {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), brief)
	defer cancel()
	if err := m.put(ctx); err != nil {
		m.silent = true
		m.Log.Warn(err)
	}
}

// Failing reports a failure at once, so that no more hosts start while this one rolls back.
func (m *Member) Failing() {
	m.mu.Lock()
	m.report.Status, m.report.Error = job.Failed, m.Record.Error.Message
	m.mu.Unlock()
	m.Phase(fleet.RollingBack)
}
