package rollout

import (
	"context"
	"errors"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
)

// reporter owns this run's report, and the lease that shows the fleet that the run is alive.
type reporter struct {
	app  board.App
	node string
	log  *logging.Logger
	ttl  time.Duration

	muted        bool               // a progress report has failed, so no more are tried
	silent       bool               // and not because it was denied
	stopRenewing context.CancelFunc // nil until the report needs a lease

	// busy guards report, and is held during a request. It is a channel
	// because simulated time stands still while a goroutine waits for a mutex.
	busy   chan struct{}
	report fleet.Report // its Lease is empty until one is needed, and after it has ended
}

func (p *Participant) newReporter(report fleet.Report) *reporter {
	return &reporter{
		app: p.app, node: p.service.node, log: p.Log, ttl: p.LeaseTTL, report: report, busy: make(chan struct{}, 1),
	}
}

func (r *reporter) lock()   { r.busy <- struct{}{} }
func (r *reporter) unlock() { <-r.busy }

// change edits the report without storing it. It does nothing on a nil reporter.
func (r *reporter) change(edit func(*fleet.Report)) {
	if r == nil {
		return
	}
	r.lock()
	defer r.unlock()
	edit(&r.report)
}

func (r *reporter) current() fleet.Report {
	r.lock()
	defer r.unlock()
	return r.report
}

func (r *reporter) setPhase(phase fleet.Phase) {
	r.change(func(report *fleet.Report) { report.Phase = phase })
}

// progress stores a new phase. It holds up the deploy only briefly, and only once.
func (r *reporter) progress(phase fleet.Phase) {
	r.setPhase(phase)
	if r.muted {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), brief)
	defer cancel()
	err := r.put(ctx)
	r.muted, r.silent = err != nil, err != nil && !errors.Is(err, fleet.ErrDenied)
	r.log.Warn(err)
}

// takeOver replaces the report of a run that died, and then ends that run's lease.
func (r *reporter) takeOver(ctx context.Context, deadLease string) error {
	r.setPhase(fleet.Staging)
	if err := r.put(ctx); err != nil {
		return err
	}
	_ = r.app.Board.EndLease(ctx, deadLease) // or it expires
	return nil
}

// keepAlive has every report from now on locked by a lease, and renews that in the background.
func (r *reporter) keepAlive() {
	ctx, stop := context.WithCancel(context.Background())
	r.stopRenewing = stop
	go func() {
		for pause.For(ctx, r.ttl/2) == nil {
			if !r.renew(ctx) {
				_ = r.put(ctx) // under a new lease, or else at the next round
			}
		}
	}()
}

// renew returns false only if the lease is known to have ended.
func (r *reporter) renew(ctx context.Context) bool {
	lease := r.current().Lease
	if lease == "" {
		return false
	}
	alive, err := r.app.Board.RenewLease(ctx, lease)
	return alive || err != nil
}

// put stores the report, under a new lease if the last one has ended.
func (r *reporter) put(ctx context.Context) error {
	r.lock()
	defer r.unlock()
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if r.stopRenewing == nil || r.report.Phase == fleet.Done {
		unlocked := r.report
		unlocked.Lease = ""
		return r.app.PutReport(ctx, r.node, unlocked)
	}
	if r.report.Lease != "" {
		if err := r.app.PutReport(ctx, r.node, r.report); !errors.Is(err, fleet.ErrConflict) {
			return err
		}
	}
	var err error
	r.report.Lease, err = r.app.Board.NewLease(ctx, "stretcher "+r.app.Name, r.ttl)
	if err != nil {
		return err
	}
	return r.app.PutReport(ctx, r.node, r.report)
}

// putIf lets write store a changed report in its own way. The change is kept only if that succeeds.
func (r *reporter) putIf(write func(fleet.Report) (fleet.Report, error)) error {
	r.lock()
	defer r.unlock()
	changed, err := write(r.report)
	if err == nil {
		r.report = changed
	}
	return err
}

// finish stores the last report, which frees the slot, and ends the lease.
func (r *reporter) finish(ctx context.Context, patience time.Duration) error {
	r.change(func(report *fleet.Report) {
		report.Phase, report.Slot, report.Offered, report.Committing = fleet.Done, false, false, false
	})
	err := board.Persist(ctx, patience, func() error { return r.put(ctx) })
	if r.stopRenewing != nil {
		r.stopRenewing()
	}
	if lease := r.current().Lease; lease != "" && err == nil {
		_ = r.app.Board.EndLease(ctx, lease) // or it expires
	}
	return err
}
