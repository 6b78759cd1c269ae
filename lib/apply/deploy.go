package apply

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/record"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/rollout"
	"github.com/stretcher/stretcher/lib/internal/host/dirs"
	"github.com/stretcher/stretcher/lib/internal/host/hook"
	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/job"
)

// phase is how far a deploy has come.
type phase int

const (
	preparing  phase = iota // the host is as it was
	disrupting              // pre has begun
	committing              // dest is changing
	committed               // dest holds the release
)

// deploy is one job on this host.
type deploy struct {
	Options
	process    cli.Process
	log        *logging.Logger
	transcript *hook.Transcript // nil if no hook would read it
	hookStdout io.Writer

	rec     *job.Record
	started time.Time
	phase   phase
	release *release
	back    *rollback // nil unless one was tried
	differs bool      // a dry run found dest to differ

	store   state.Store
	locks   []*state.Lock
	history state.Dest
	archive *os.File
	files   files

	member     *rollout.Participant
	hasAppLock bool
}

// run deploys a pending job and sets its status.
func (d *deploy) run(ctx context.Context) {
	defer d.close()
	err := d.open()
	if d.DryRun {
		if err == nil {
			err = d.rehearse(ctx)
		}
		if err != nil {
			record.Fail(d.rec, d.log, err)
		}
		return
	}
	if err == nil {
		err = d.lock(ctx)
	}
	if err == nil {
		err = d.checkReplay(ctx)
	}
	if err != nil {
		record.Fail(d.rec, d.log, err)
		d.reportEarlyFailure(ctx)
	}
	if d.rec.Status != job.Pending {
		return
	}

	if err = d.join(ctx); err == nil {
		err = d.install(ctx)
	}
	d.settle(err)
	d.files.finish(d.rec.Status)
	// Someone who goes back by hand is escaping the very release that a rollback would restore.
	if d.rec.Status == job.Failed && d.phase >= committing && d.rec.Manifest.Rollback == job.RollbackAuto && !d.byHand() {
		d.rollBack(ctx)
	}
	d.save()
	d.leave(ctx)
}

// install is a deploy, in order. All that can fail early comes before pre.
func (d *deploy) install(signalled context.Context) error {
	if err := d.spareLater(); err != nil {
		return err
	}
	if err := d.files.stage(signalled); err != nil {
		return err
	}
	if err := d.member.Admit(signalled); err != nil {
		return err
	}
	if d.member.TakesTurns() { // the wait may have been long
		if err := d.files.recheck(signalled, false); err != nil {
			return err
		}
	}
	if err := context.Cause(signalled); err != nil {
		return err
	}
	hadRelease := d.holdsRelease()

	// From here on the service may be down, so a signal only sets a deadline.
	ctx, cancel := d.finishDespite(signalled)
	defer cancel()
	commands := d.rec.Manifest.Commands
	d.phase = disrupting
	err := d.runHooks(ctx, d.release, "pre", commands.Pre)
	if err == nil && len(commands.Pre) > 0 {
		err = d.files.recheck(ctx, true)
	}
	if err != nil {
		if ctx.Err() != nil || sharedSignal(signalled, err) {
			d.restart(signalled, hadRelease)
		}
		return err
	}

	d.phase = committing
	if err := d.commit(); err != nil {
		return err
	}
	d.phase = committed
	if ctx.Err() != nil { // the commit has used up the grace period
		ctx, cancel = outlast(signalled, time.Duration(d.GracePeriod))
		defer cancel()
	}
	if err := d.runHooks(ctx, d.release, "post", commands.Post); err != nil {
		return err
	}
	checks := d.member.WatchChecks(ctx)
	defer checks.Close()
	if d.rec.Manifest.Health != nil || checks != nil {
		d.member.Phase(fleet.Checking)
	}
	if err := d.checkHealth(ctx, d.release); err != nil {
		return err
	}
	return checks.Await(ctx)
}

// open checks the job, and opens all that it needs but the lock.
func (d *deploy) open() error {
	if d.rec.Manifest == nil {
		return errors.New("the job record has no manifest")
	}
	if err := manifest.Validate(d.rec.Manifest); err != nil {
		d.rec.Manifest = nil // an unsound manifest runs no hooks
		return err
	}
	if err := d.openStore(); err != nil {
		return err
	}
	return d.openFiles()
}

func (d *deploy) openStore() error {
	dir, err := dirs.State(d.StateDir, d.process.Getenv)
	d.store = state.Store{Dir: dir, Log: d.log, NoFsync: d.NoFsync}
	if d.transcript != nil {
		d.transcript.Dir = dir
	}
	return err
}

// close frees the locks before the success and failure hooks, which may deploy in turn.
func (d *deploy) close() {
	for _, lock := range d.locks {
		lock.Release()
	}
	if d.archive != nil {
		_ = d.archive.Close()
	}
}
