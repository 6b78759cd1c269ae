package rollout

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
)

// onceHook is a host that has reached a once hook. It runs the hook only after a conditional write
// has recorded the run and locked the document. So a host that dies at any moment after that
// leaves a run whose outcome is unknown, and no other host takes its place.
type onceHook struct {
	*hookWait
	SharedHook
	id           fleet.OnceID
	irreversible bool

	claimed    string    // the lease of a claim that may have been stored, and under which the hook has not started
	firstClaim time.Time // of those that have failed in a row
}

// take returns once the hook is done, here or elsewhere.
func (o *onceHook) take(ctx context.Context) error {
	defer o.withdraw(ctx)
	for {
		v, err := o.control(ctx)
		if err != nil {
			return err
		}
		if err := o.step(ctx, v); !errors.Is(err, errLookAgain) {
			return err
		}
	}
}

func (o *onceHook) step(ctx context.Context, v *board.View) error {
	run, busy := o.find(v, o.id.Number), v.Once.Running()
	switch {
	case o.claimed != "" && run.Lease == o.claimed && (run.State == fleet.OnceRunning || run.Unknown()):
		return o.lookAgainAfter(ctx, func() error { return o.app.EndOnce(ctx, o.id, o.claimed, fleet.OnceOpen) })
	case run.State == fleet.OnceDone:
		o.Log.Infof("not running %s: it runs once, and was left to %s", o.Label, run.Node)
		o.noteArchive(ctx, v, run)
		return nil
	case o.comesAgain(v):
		o.Log.Infof("not running %s: it runs once", o.Label)
		return nil
	}
	if err := o.checkRuns(ctx, v); err != nil {
		return err
	}
	// A host that has the new files gains nothing by leaving before the result is known.
	if err := o.mayStart(v); err != nil && (!o.committed || run.State != fleet.OnceRunning) {
		return err
	}
	if busy != nil { // also if it is another release's: two migrations must not overlap
		o.await(ctx, v, busy)
		return errLookAgain
	}
	return o.claimAndRun(ctx, v, run)
}

func (o *onceHook) lookAgainAfter(ctx context.Context, try func() error) error {
	if err := o.persist(ctx, try); err != nil {
		return err
	}
	return errLookAgain
}

// noteArchive has a finished run stand for this host's archive too, if a template has given the runner another.
func (o *onceHook) noteArchive(ctx context.Context, v *board.View, run fleet.OnceRun) {
	archive := o.Record.ArchiveID
	if archive == "" || slices.Contains(run.Archives, archive) || o.mayStart(v) != nil {
		return
	}
	v.Once.Put(o.adopt(run))
	if err := o.app.PutOnce(ctx, v, ""); !errors.Is(err, fleet.ErrConflict) { // as when a twin host came first
		o.Log.Warn(err)
	}
}

func (o *onceHook) claimAndRun(ctx context.Context, v *board.View, open fleet.OnceRun) error {
	run, err := o.Prepare()
	if err != nil {
		return err
	}
	if err := o.persist(ctx, func() error { return o.renewLease(ctx) }); err != nil {
		return err
	}
	if err := o.claim(ctx, v, open); err != nil {
		return err
	}
	lease := o.claimed
	o.claimed = ""
	o.Log.Infof("this host is the first to reach %s, and runs it for all", o.Label)
	state, err := fleet.OnceDone, run()
	if err != nil {
		state = fleet.OnceFailed
	}
	o.record(ctx, lease, state)
	return err
}

// claim takes the right to run the hook. A claim whose reply is lost or late does not count:
// the next step withdraws it.
func (o *onceHook) claim(ctx context.Context, v *board.View, open fleet.OnceRun) error {
	lease, sent := o.reporter.current().Lease, time.Now()
	if lease == "" {
		return errLookAgain
	}
	run := o.adopt(open)
	run.Of, run.Hook, run.Node = countOnce(deployHooks(o.Record.Manifest)), o.Label, o.service.node
	run.Lease, run.Time, run.State = lease, sent.UTC(), fleet.OnceRunning
	v.Once.Put(run)
	if o.irreversible {
		v.Once.Start(run.Release, o.Label)
	}
	o.claimed = lease
	err := o.app.PutOnce(ctx, v, lease)
	if err == nil && time.Since(sent) < o.LeaseTTL {
		return nil
	}
	return o.retryAfter(ctx, err)
}

// retryAfter pauses after a claim that does not count. It gives up on one that is denied, or keeps failing.
func (o *onceHook) retryAfter(ctx context.Context, err error) error {
	if o.firstClaim.IsZero() || err == nil || errors.Is(err, fleet.ErrConflict) {
		o.firstClaim = time.Now()
	}
	if errors.Is(err, fleet.ErrDenied) || time.Since(o.firstClaim) > o.patience {
		return o.explain(err)
	}
	return cmp.Or(pause.For(ctx, 10*time.Millisecond+board.Jitter(100*time.Millisecond)), errLookAgain)
}

// record stores the hook's result. If it cannot, the outcome becomes unknown when the lease ends.
func (o *onceHook) record(ctx context.Context, lease string, state fleet.OnceState) {
	err := o.persist(ctx, func() error { return o.app.EndOnce(ctx, o.id, lease, state) })
	if err != nil && ctx.Err() != nil {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), brief)
		defer cancel()
		err = o.app.EndOnce(last, o.id, lease, state)
	}
	if err != nil {
		o.Log.Warnf("cannot record that %s is %s, so its outcome will count as unknown: %v", o.Label, state, err)
	}
}

// withdraw gives up a claim that was not used, so that another host can run the hook.
func (o *onceHook) withdraw(ctx context.Context) {
	if o.claimed == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), brief)
	defer cancel()
	_ = o.app.EndOnce(ctx, o.id, o.claimed, fleet.OnceOpen) // or a person decides
}
