package apply

import (
	"context"
	"errors"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/consul"
	"github.com/stretcher/stretcher/lib/internal/fleet/rollout"
	"github.com/stretcher/stretcher/lib/internal/host/dest"
	"github.com/stretcher/stretcher/lib/job"
)

// fleetLink is all that a deploy has to do with the fleet.
type fleetLink struct {
	participant *rollout.Participant
	rec         *job.Record
	intent      *intent
	grace       time.Duration
}

// newFleetLink takes a function that reports whether someone is rolling this host back by hand.
func newFleetLink(d *deploy, leaseTTL time.Duration, rollingBackByHand func() bool) *fleetLink {
	participant := &rollout.Participant{
		Log: d.log, Record: d.rec, LeaseTTL: leaseTTL,
		Connect: func() (fleet.Cluster, error) { return consul.Connect() },
		Yield: func() error {
			if !rollingBackByHand() {
				return nil
			}
			const reason = "someone is going back to an earlier release on this host"
			return rollout.Stop{Status: job.Superseded, Reason: reason}
		},
	}
	return &fleetLink{participant: participant, rec: d.rec, intent: &d.intent, grace: d.grace}
}

// stopStatus reports whether an error is the fleet's word that a deploy must not happen, which is no failure.
func stopStatus(err error) (job.Status, bool) {
	stop, stopped := errors.AsType[rollout.Stop](err)
	return stop.Status, stopped
}

// join enters the job's announcement, which also says whether the job is a rollback. One by hand has none.
func (f *fleetLink) join(ctx context.Context, hasRelease bool) error {
	if f.intent.kind == rollbackByHand {
		return nil
	}
	host := rollout.Host{HasRelease: hasRelease, Empty: dest.Empty(f.rec.Manifest), Forced: f.intent.forced}
	err := f.participant.Join(ctx, host)
	if f.participant.IsRollback() {
		f.intent.kind = rollbackOfFleet
	}
	return err
}

// admit returns once the service may be disrupted, and says whether that may have taken long.
func (f *fleetLink) admit(ctx context.Context) (waited bool, err error) {
	return f.participant.TakesTurns(), f.participant.Admit(ctx)
}

// check runs the manifest's health check, and in a rollout also waits for Consul's checks.
func (f *fleetLink) check(ctx context.Context, health func() error) error {
	checks := f.participant.WatchChecks(ctx)
	defer checks.Close()
	if f.rec.Manifest.Health != nil || checks != nil {
		f.participant.Phase(fleet.Checking)
	}
	if err := health(); err != nil {
		return err
	}
	return checks.Await(ctx)
}

func (f *fleetLink) rollingBack() { f.participant.Failing() }

// leave reports the outcome, and frees the slot if the deploy has one.
func (f *fleetLink) leave(signalled context.Context, reached progress) {
	ctx, cancel := outlast(signalled, f.grace)
	defer cancel()
	if f.intent.kind == rollbackByHand {
		f.participant.Tell(ctx, f.rec.Status, false)
		return
	}
	f.participant.Leave(ctx, conditionOf(reached, f.rec.Status), signalled.Err() != nil)
}

func conditionOf(reached progress, status job.Status) rollout.Condition {
	switch {
	case reached == preparing:
		return rollout.Untouched
	case status == job.Deployed:
		return rollout.Proven
	case reached == disrupting:
		return rollout.Unchanged
	case status == job.RolledBack:
		return rollout.Restored
	default:
		return rollout.Broken
	}
}

// failed reports a job that failed before it joined.
func (f *fleetLink) failed(ctx context.Context) {
	_ = f.participant.Join(context.WithoutCancel(ctx), rollout.Host{}) // for a failed job it only warns
	f.leave(ctx, preparing)
}

// replayed reports the outcome that a trigger had the first time, in case the fleet missed it then.
func (f *fleetLink) replayed(ctx context.Context, status job.Status) {
	f.participant.Tell(ctx, status, true)
}
