package rollout

import (
	"context"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/admission"
	"github.com/stretcher/stretcher/lib/internal/fleet/census"
	"github.com/stretcher/stretcher/lib/job"
)

// Condition is what a deploy has left of the service.
type Condition int

// The conditions.
const (
	Untouched Condition = iota // no hook has run
	Proven                     // the new release has passed its checks
	Unchanged                  // pre has run, but the files are as they were
	Restored                   // a rollback has succeeded
	Broken
)

// Leave reports the outcome and gives back the slot. interrupted says that a signal ended the deploy.
func (m *Member) Leave(ctx context.Context, condition Condition, interrupted bool) {
	if !m.joined {
		return
	}
	m.mu.Lock()
	if m.report.Status != job.Deployed { // as it is when a resumed rollout finds the host updated
		m.report.Status, m.report.Error = m.Record.Status, m.Record.Reason
	}
	if m.Record.Error != nil {
		m.report.Error = m.Record.Error.Message
	}
	m.report.Excused = m.report.Excused || interrupted && condition == Untouched
	holder, outcome := m.report.Slot, m.report
	m.mu.Unlock()

	patience := time.Duration(0)
	if holder {
		patience = time.Duration(m.rule.Timeout)
		m.recover(ctx, condition, patience)
	} else if condition == Proven && len(m.instances) > 0 {
		m.Log.Warn(m.undrain(ctx, m.instances))
	}

	m.mu.Lock()
	m.report.Phase, m.report.Slot = fleet.Done, false
	m.mu.Unlock()
	if !holder {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 2*brief)
		defer cancel()
	}
	err := fleet.Persist(ctx, patience, func() error { return m.put(ctx) })
	if m.session != nil {
		m.session.stop()
		if id := m.sessionID(); id != "" && err == nil {
			m.destroy(ctx, id)
		}
	}
	if err == nil && (outcome.Status == job.Deployed || outcome.Failed() || outcome.Crashed) {
		err = m.conclude(ctx)
	}
	m.Log.Warn(err)
}

// recover makes Consul tell the truth about this host before its slot is free.
func (m *Member) recover(ctx context.Context, condition Condition, patience time.Duration) {
	// Only a release that has proved itself may lift what an earlier failure has left.
	lift := m.instances
	if condition == Untouched || condition == Unchanged {
		lift = m.drained
	}
	if condition != Untouched && condition != Proven {
		m.Phase(fleet.Checking) // with the failure, so that the fleet halts meanwhile
		w := m.Watch(ctx)
		defer w.Close()
		if condition == Broken {
			_ = w.await(ctx, 0) // it is enough that they have run
		}
		if condition == Broken || w.Await(ctx) != nil {
			lift = nil
		}
	}
	if len(lift) > 0 {
		m.Log.Warn(fleet.Persist(ctx, patience, func() error { return m.undrain(ctx, lift) }))
	} else if m.rule.Drain != nil {
		m.Log.Warnf("this host stays drained until a deploy succeeds on it")
	}
	m.awaitCatalog(ctx)
}

// conclude records what this host's outcome has decided, as no one else may be left to.
func (m *Member) conclude(ctx context.Context) error {
	// While a host still waits, nothing is complete, and the leader sees to any halt.
	if v, err := m.app.Glance(ctx, m.node); err != nil || v.Leader != "" {
		return err
	}
	v, err := m.app.View(ctx, census.Population{})
	if err != nil || v.Announcement == nil || v.Announcement.ID != m.report.Announcement {
		return err
	}
	if v.Announcement.Rollout != nil && v.Announcement.Halted == "" {
		if reason := admission.Decide(v, "").Halt; reason != "" {
			return m.app.Halt(ctx, v.Announcement.ID, reason, false)
		}
	}
	return m.app.NoteCompletion(ctx, v)
}

// Tell reports an outcome that was reached without the fleet: that of a deploy by hand,
// or of an event that is now replayed, if Consul missed it then. It holds up nothing for long.
func (m *Member) Tell(ctx context.Context, status job.Status, replayed bool) {
	if manifest := m.Record.Manifest; manifest == nil || manifest.App == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, brief)
	defer cancel()
	if err := m.tell(ctx, status, replayed); err != nil {
		m.Log.Warnf("not reporting this deploy: %v", err)
	}
}

func (m *Member) tell(ctx context.Context, status job.Status, replayed bool) error {
	if err := m.connect(ctx); err != nil {
		return err
	}
	before, err := m.app.Report(ctx, m.node)
	if err != nil {
		return err
	}
	m.report = fleet.Report{Release: m.Record.Release, Phase: fleet.Done, Status: status}
	if replayed {
		current, id, err := m.app.Join(ctx, m.Record)
		if told := before.Phase == fleet.Done && (before.Announcement == id || before.Announcement == ""); err != nil || id != current.ID || told {
			return err
		}
		if m.report.Announcement = id; before.Announcement == id {
			m.report.Member, m.report.Admitted, m.report.Canary, m.report.Excused = before.Member, before.Admitted, before.Canary, before.Excused
			m.report.Zone = before.Zone
		}
	}
	if status == job.Deployed && len(m.instances) > 0 {
		if err := m.undrain(ctx, m.instances); err != nil {
			return err
		}
	}
	if err := m.put(ctx); err != nil || !replayed {
		return err
	}
	return m.conclude(ctx)
}
