package apply

import (
	"context"
	"errors"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/record"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/consul"
	"github.com/stretcher/stretcher/lib/internal/fleet/rollout"
	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/job"
)

func (d *deploy) newMember() *rollout.Participant {
	return &rollout.Participant{Log: d.log, Record: d.rec, LeaseTTL: time.Duration(d.SessionTTL), Connect: connect, Yield: func() error {
		if d.store.Held(urgentLock(d.rec.Manifest.App)) {
			return rollout.Stop{Status: job.Superseded, Reason: "someone is going back to an earlier release on this host"}
		}
		return nil
	}}
}

func connect() (fleet.Cluster, error) { return consul.Connect() }

// join enters the job's announcement. A deploy by hand has none.
func (d *deploy) join(ctx context.Context) error {
	if d.byHand() {
		return nil
	}
	live, ok := d.history.LastGood()
	return d.member.Join(ctx, rollout.Host{
		HasRelease: ok && live.Seq == d.history.Live && live.Release == d.rec.Release,
		Empty:      !d.holdsRelease() && state.Scope(d.rec.Manifest.Dest) == d.rec.Manifest.Dest,
		Forced:     d.Force,
	})
}

// settle gives the job the status that follows from an error, or from none.
func (d *deploy) settle(err error) {
	switch stop, stopped := errors.AsType[rollout.Stop](err); {
	case err == nil:
		d.rec.Status = job.Deployed
	case !stopped:
		record.Fail(d.rec, d.log, err)
	default:
		d.rec.Status, d.rec.Reason = stop.Status, stop.Reason
	}
}

// leave reports the outcome, and frees the slot if the deploy has one.
func (d *deploy) leave(signalled context.Context) {
	ctx, cancel := outlast(signalled, time.Duration(d.GracePeriod))
	defer cancel()
	if d.byHand() {
		d.member.Tell(ctx, d.rec.Status, false)
		return
	}
	condition := rollout.Broken
	switch {
	case d.phase == preparing:
		condition = rollout.Untouched
	case d.rec.Status == job.Deployed:
		condition = rollout.Proven
	case d.phase == disrupting:
		condition = rollout.Unchanged
	case d.rec.Status == job.RolledBack:
		condition = rollout.Restored
	}
	d.member.Leave(ctx, condition, signalled.Err() != nil)
}

// reportEarlyFailure tells the fleet of a job that failed before it had its locks. It
// keeps quiet while another run has the app's, for the report would replace that one's slot.
func (d *deploy) reportEarlyFailure(ctx context.Context) {
	m := d.rec.Manifest
	if m == nil || m.App == "" || d.DryRun || d.byHand() {
		return
	}
	if !d.hasAppLock && d.store.Dir != "" {
		lock, err := d.store.Lock(ctx, appLock(m.App), 0)
		if errors.Is(err, state.ErrHeld) {
			return
		} else if err == nil {
			defer lock.Release()
		}
	}
	_ = d.member.Join(context.WithoutCancel(ctx), rollout.Host{}) // for a failed job it only warns
	d.leave(ctx)
}
