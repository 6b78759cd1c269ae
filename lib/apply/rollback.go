package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/internal/host/dest"
	"github.com/stretcher/stretcher/lib/internal/host/dest/releasedir"
	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/job"
)

// rollback is what became of the attempt to restore the last good release.
type rollback struct {
	to       state.Deploy // zero if there is none
	begun    bool         // dest has begun to change back
	restored bool         // its files are live again
}

// rollBack follows a failed commit, post hook or health check. Only the end of a new grace period stops it.
func (d *deploy) rollBack(signalled context.Context) {
	ctx, cancel := outlast(signalled, d.grace)
	defer cancel()
	d.fleet.rollingBack()
	d.rollback = new(rollback)
	err := errors.New("there is no earlier good release to go back to")
	if good, ok := d.rollbackTarget(); ok {
		d.warnOfIrreversible()
		err = d.restore(ctx, good)
		if err == nil {
			d.rec.Status = job.RolledBack
			return
		}
		err = fmt.Errorf("the rollback failed too: %w", err)
	}
	d.log.Error(err)
	d.rec.Error.Message += "; " + redact.Text(err.Error())
}

// warnOfIrreversible does not stop the rollback: the manifest asks for it, and the failed release serves nobody.
func (d *deploy) warnOfIrreversible() {
	if d.irreversible == "" {
		return
	}
	warning := d.irreversible + " is irreversible, and the rollback does not undo it"
	d.log.Warnf("%s", warning)
	d.rec.Error.Message += "; " + warning
}

// unrecorded is the Seq of a release that the history does not have.
const unrecorded = -1

// rollbackTarget goes by what was really live. The deploy that it returns has no manifest
// if another tool made it, if it was chosen by hand after it had failed, or if the history has lost it.
func (d *deploy) rollbackTarget() (state.Deploy, bool) {
	was := dest.Replaced(d.dest)
	if was.Path == "" {
		return d.memory.previous, d.memory.previous.Manifest != nil
	}
	deploy, known := d.memory.history.Last(func(old state.Deploy) bool { return was.Name != "" && old.Dir == was.Name })
	if !known {
		release := cmp.Or(releasedir.ReleaseOf(was.Name), was.Name, was.Path)
		deploy = state.Deploy{Seq: unrecorded, Release: release, Dir: was.Name}
	}
	return deploy, true
}

func (d *deploy) restore(ctx context.Context, good state.Deploy) error {
	d.log.Infof("rolling back to release %s", nameBeside(good, d.rec))
	files, err := d.dest.Restore(ctx, good)
	*d.rollback = rollback{to: good, begun: files.Begun, restored: err == nil}
	if err != nil {
		return err
	}
	d.changes.print(files.Report)

	old := release{
		id: good.Release, url: good.ManifestURL, manifest: good.Manifest, dir: files.Dir.Path, previous: d.rec.Release,
	}
	if old.manifest == nil {
		d.log.Infof("its manifest is not on record, so the failed release's commands and health check are used")
		old.manifest = d.rec.Manifest
	}
	if len(d.rec.Manifest.Commands.Rollback) > 0 {
		failed := old
		failed.manifest = d.rec.Manifest // its commands run with its env and timeout
		err = d.hooks.run(ctx, failed, job.RollbackHooks)
	} else {
		err = d.hooks.run(ctx, old, job.PostHooks)
	}
	if err != nil {
		return err
	}
	return d.hooks.checkHealth(ctx, old)
}
