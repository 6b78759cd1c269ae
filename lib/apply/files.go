package apply

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/archive"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/host/dirs"
	"github.com/stretcher/stretcher/lib/internal/host/releasedir"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/internal/release/checksum"
	"github.com/stretcher/stretcher/lib/job"
)

// files is the part of a deploy that depends on its sync strategy.
type files interface {
	// stage does all that can be done while the service runs.
	stage(context.Context) error
	// recheck catches up with what has happened on the host since stage, before or after the pre hooks.
	recheck(ctx context.Context, afterPre bool) error
	commit() (tree.Report, error)
	// finish clears up, whatever has become of the deploy.
	finish(job.Status)
	// plan stands for all of these in a dry run.
	plan(context.Context) (tree.Report, error)
}

// openFiles opens the archive at once: the cache may drop it while this deploy waits its turn.
func (d *deploy) openFiles() error {
	m := d.rec.Manifest
	if m.Src == "" {
		d.files = noFiles{}
		return nil
	}
	if d.rec.Archive == nil {
		return hint.With(errors.New("the job record has no archive"), "pipe it through st-verify first")
	}
	var err error
	if d.CacheDir, err = dirs.Cache(d.CacheDir, d.process.Getenv); err != nil {
		return err
	}
	if d.archive, err = os.Open(d.rec.Archive.Path); err != nil {
		return hint.With(fmt.Errorf("read the archive: %w", err), "run st-verify again")
	}
	spec, err := d.spec(m, d.archive)
	if m.SyncStrategy == job.Symlink {
		d.files = &linked{spec: spec, dest: d.layout(), log: d.log, release: d.release}
	} else {
		d.files = &synced{spec: spec, log: d.log, store: d.store, strategy: m.SyncStrategy, hasPre: len(m.Commands.Pre) > 0, resumes: d.resumes}
	}
	return err
}

func (d *deploy) layout() releasedir.Dest {
	return releasedir.Dest{Path: d.rec.Manifest.Dest, NoFsync: d.NoFsync}
}

func (d *deploy) spec(m *job.Manifest, f *os.File) (tree.Spec, error) {
	info, err := f.Stat()
	if err != nil {
		return tree.Spec{}, fmt.Errorf("read the archive: %w", err)
	}
	spec := tree.Spec{
		Archive: archive.File{
			Data: f, Size: info.Size(), Sum: checksum.Sum(m.Checksum),
			Limits: archive.Limits{Entries: int64(min(uint64(d.MaxEntries), math.MaxUint32-1)), Bytes: int64(d.MaxUnpacked)},
		},
		Dest: m.Dest, Mode: uint32(*m.DestMode), Whole: m.SyncStrategy == job.Move,
		Guarded: []string{d.store.Dir, d.CacheDir}, User: tree.CurrentUser(), NoFsync: d.NoFsync,
	}
	if m.SyncStrategy != job.Move {
		spec.Excludes, spec.ExcludeFrom = m.Excludes, m.ExcludeFrom
	}
	return spec, nil
}

// commit puts the files in place and says what that changed.
func (d *deploy) commit() error {
	for _, lock := range d.locks {
		lock.Committing()
	}
	report, err := d.files.commit()
	if err == nil {
		d.report(report)
	}
	return err
}

func (d *deploy) report(r tree.Report) {
	d.rec.Result = &job.Result{Added: r.Added, Changed: r.Changed, Deleted: r.Deleted, Unchanged: r.Unchanged}
	d.list(r)
}

func (d *deploy) list(r tree.Report) {
	for _, warning := range r.Warnings {
		d.log.Warnf("%s", warning)
	}
	level := strings.Count(d.RsyncVerbose, "v")
	if level == 0 {
		return
	}
	out := d.log.Output("changes")
	var lines []byte
	for i, change := range r.Changes {
		if change.Action != tree.Protect || level > 1 {
			lines = append(append(lines, change.String()...), '\n')
		}
		if len(lines) > 32<<10 || i == len(r.Changes)-1 {
			_, _ = out.Write(lines)
			lines = lines[:0]
		}
	}
}

// noFiles stands in for a manifest that has only commands.
type noFiles struct{}

func (noFiles) stage(context.Context) error               { return nil }
func (noFiles) recheck(context.Context, bool) error       { return nil }
func (noFiles) commit() (tree.Report, error)              { return tree.Report{}, nil }
func (noFiles) finish(job.Status)                         {}
func (noFiles) plan(context.Context) (tree.Report, error) { return tree.Report{}, nil }
