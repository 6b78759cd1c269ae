package apply

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/internal/release/exclude"
	"github.com/stretcher/stretcher/lib/job"
)

// rollback is what became of the attempt to restore the last good release.
type rollback struct {
	to       state.Deploy
	touched  bool // dest has begun to change back
	restored bool // its files are live again
	err      error
}

var errNoWayBack = errors.New("there is no earlier good release to go back to")

// rollBack follows a failed commit, post hook or health check. Nothing but the
// end of a fresh grace period stops it.
func (d *deploy) rollBack(signalled context.Context) {
	ctx, cancel := outlast(signalled, time.Duration(d.GracePeriod))
	defer cancel()
	d.member.Failing()
	d.back = new(rollback)
	switch d.back.err = d.restore(ctx, d.back); {
	case d.back.err == nil:
		d.rec.Status = job.RolledBack
		return
	case !errors.Is(d.back.err, errNoWayBack):
		d.back.err = fmt.Errorf("the rollback failed too: %w", d.back.err)
	}
	d.log.Error(d.back.err)
	d.rec.Error.Message += "; " + redact.Text(d.back.err.Error())
}

func (d *deploy) restore(ctx context.Context, back *rollback) error {
	good, ok := d.history.LastGood()
	if !ok || good.Manifest == nil {
		return errNoWayBack
	}
	back.to = good
	d.log.Infof("rolling back to release %s", good.Release)
	if err := d.restoreFiles(ctx, good); err != nil {
		return err
	}
	back.restored = true

	old := &release{id: good.Release, url: good.ManifestURL, manifest: good.Manifest, dir: good.Dir, previous: d.rec.Release}
	var err error
	if commands := d.rec.Manifest.Commands.Rollback; len(commands) > 0 {
		ours := *old
		ours.manifest = d.rec.Manifest // whose commands these are
		err = d.runHooks(ctx, &ours, "rollback", commands)
	} else {
		err = d.runHooks(ctx, old, "post", good.Manifest.Commands.Post)
	}
	if err != nil {
		return err
	}
	return d.checkHealth(ctx, old)
}

func (d *deploy) restoreFiles(ctx context.Context, good state.Deploy) error {
	ours, theirs := d.rec.Manifest, *good.Manifest
	if (ours.SyncStrategy == job.Symlink) != (theirs.SyncStrategy == job.Symlink) {
		return fmt.Errorf("release %s was deployed with sync_strategy %s", good.Release, theirs.SyncStrategy)
	}
	if ours.SyncStrategy == job.Symlink {
		return switchTo(d.layout(), d.log, good.Dir)
	}

	f, err := os.Open(good.Archive.Path)
	if err != nil {
		return hint.With(fmt.Errorf("read the archive of release %s: %w", good.Release, err),
			"download it again: st-history %s --previous | st-verify | st-apply", ours.Dest)
	}
	defer func() { _ = f.Close() }()
	theirs.Dest, theirs.SyncStrategy = ours.Dest, job.Rsync
	spec, err := d.spec(&theirs, f)
	if err != nil {
		return err
	}
	// What only the failed release protects may already be data that is worth keeping.
	if failed, ok := d.files.(*synced); ok {
		spec.Spare = []*exclude.Filter{failed.pending.Filter()}
	}
	pending, err := tree.Stage(ctx, spec)
	if err != nil {
		return err
	}
	defer func() { d.log.Warn(pending.Discard()) }()
	d.back.touched = true
	if err = pending.Commit(); err == nil {
		d.list(pending.Report())
	}
	return err
}
