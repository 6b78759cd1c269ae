package dest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/stretcher/stretcher/lib/internal/command/atomicfile"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/host/dest/releasedir"
	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/internal/release/exclude"
	"github.com/stretcher/stretcher/lib/job"
)

// inPlace is the rsync and mv strategies: dest itself becomes the release.
type inPlace struct {
	Host
	archiveFile
	manifest *job.Manifest
	resumes  bool

	pending *tree.Pending // nil if staging has to wait for the pre hooks
	moved   *tree.Report  // set if an interrupted run has already moved the tree into place
}

func (d *inPlace) hasPre() bool { return len(d.manifest.Commands.Pre) > 0 }

func (d *inPlace) prepare(r Request) error {
	d.resumes, d.spec.Spare = r.Resumes, nil
	for _, newer := range r.Spare {
		if d.spec.Whole || newer.Protects == nil {
			continue
		}
		rules, _, err := exclude.New(nil, newer.Protects)
		if err != nil {
			return fmt.Errorf("read the excludes of release %s: %w", newer.Release, err)
		}
		d.spec.Spare = append(d.spec.Spare, rules)
	}
	d.spec.Receipt = d.State.Receipt(tree.Resolve(d.spec.Dest))
	return releasedir.Guard(d.spec.Dest, string(d.manifest.SyncStrategy))
}

func (d *inPlace) Stage(ctx context.Context, r Request) (err error) {
	if err := d.prepare(r); err != nil {
		return err
	}
	d.pending, err = tree.Stage(ctx, d.spec)
	if _, notYet := errors.AsType[tree.NotYet](err); notYet && d.hasPre() {
		// The pre hooks may prepare the place. The archive, at least, can be checked now.
		d.Log.Infof("staging after the pre hooks, as it is not possible yet: %v", err)
		trial := d.spec
		trial.DryRun = true
		_, err = tree.Stage(ctx, trial)
		return err
	}
	if err == nil && d.spec.Whole && !d.hasPre() {
		return d.checkVacant(ctx)
	}
	return err
}

func (d *inPlace) Recheck(ctx context.Context, afterPre bool) (err error) {
	last := afterPre || !d.hasPre()
	switch {
	case d.pending != nil:
		var restaged bool
		restaged, err = d.pending.Recheck(ctx)
		if restaged && err == nil {
			d.Log.Infof("staged again, as the host had changed meanwhile")
		}
	case last:
		d.pending, err = tree.Stage(ctx, d.spec)
	}
	if err == nil && d.spec.Whole && last {
		return d.checkVacant(ctx)
	}
	return err
}

// checkVacant fails if the dest of mv exists, except when an interrupted run has
// moved this very release there. That run's post hooks may still have to be run.
func (d *inPlace) checkVacant(ctx context.Context) error {
	taken := d.pending.Vacant()
	if taken == nil || !d.resumes {
		return taken
	}
	report, err := d.compare(ctx)
	if err != nil {
		return cmp.Or(context.Cause(ctx), taken)
	}
	if report.Added+report.Changed > 0 {
		return taken
	}
	d.Log.Infof("the interrupted deploy had already moved this release to %s", d.spec.Dest)
	d.moved = &tree.Report{Unchanged: report.Unchanged}
	return nil
}

// compare says how dest differs from the release.
func (d *inPlace) compare(ctx context.Context) (tree.Report, error) {
	spec := d.spec
	spec.Whole, spec.DryRun = false, true
	pending, err := tree.Stage(ctx, spec)
	if err != nil {
		return tree.Report{}, err
	}
	return pending.Report(), nil
}

func (d *inPlace) Commit() (tree.Report, error) {
	if d.moved != nil {
		return *d.moved, atomicfile.SyncDir(filepath.Dir(d.spec.Dest))
	}
	return d.pending.Report(), d.pending.Commit()
}

func (d *inPlace) Plan(ctx context.Context, r Request) (tree.Report, error) {
	if err := d.prepare(r); err != nil {
		return tree.Report{}, err
	}
	report, err := d.compare(ctx)
	canFill := tree.IsMountRoot(d.spec.Dest) && report.Changed+report.Deleted == 0
	if _, missing := os.Lstat(d.spec.Dest); missing == nil && d.spec.Whole && !canFill {
		d.Log.Warnf("%s exists, so sync_strategy mv fails unless a pre hook removes it", d.spec.Dest)
	}
	return report, err
}

func (d *inPlace) Compare(ctx context.Context, r Request) (tree.Report, error) {
	if err := d.prepare(r); err != nil {
		return tree.Report{}, err
	}
	return d.compare(ctx)
}

func (d *inPlace) Preview(ctx context.Context) (tree.Report, error) {
	if d.pending == nil || d.spec.Whole { // a whole tree is staged without a look at dest
		return d.compare(ctx)
	}
	return d.pending.Report(), nil
}

// copyDir is beside dest, where a hook's user can reach it. Its name is fixed, so the next run
// removes one that is left.
func (d *inPlace) copyDir() string {
	dest := tree.Resolve(d.spec.Dest)
	return filepath.Join(filepath.Dir(dest), ".stretcher-copy-"+filepath.Base(dest))
}

func (d *inPlace) removeCopy() error {
	if _, err := os.Lstat(d.copyDir()); err != nil {
		return nil
	}
	return os.RemoveAll(d.copyDir())
}

func (d *inPlace) Unpacked(ctx context.Context) (string, error) {
	spec := d.spec
	spec.Dest, spec.Whole, spec.NoFsync = d.copyDir(), true, true
	spec.Excludes, spec.ExcludeFrom, spec.Spare, spec.Receipt = nil, "", nil, nil
	if err := d.removeCopy(); err != nil {
		return "", err
	}
	pending, err := tree.Stage(ctx, spec)
	if err != nil {
		return "", err
	}
	defer func() { d.Log.Warn(pending.Discard()) }()
	return spec.Dest, pending.Commit()
}

func (d *inPlace) Finish(bool) {
	d.Log.Warn(d.removeCopy())
	if d.pending == nil {
		return
	}
	if receipt := d.pending.Receipt(); receipt != nil {
		_ = d.State.SaveReceipt(tree.Resolve(d.spec.Dest), receipt) // a receipt only saves time
	}
	d.Log.Warn(d.pending.Discard())
}

// Restore syncs the earlier archive over dest, also if mv had put it there.
func (d *inPlace) Restore(ctx context.Context, to state.Deploy) (Restoration, error) {
	m := *to.Manifest
	if m.SyncStrategy == job.Symlink {
		return Restoration{}, errOtherStrategy(to)
	}
	m.Dest, m.SyncStrategy = d.manifest.Dest, job.Rsync
	old, err := d.openArchive(&m, to.Archive.Path)
	if err != nil {
		return Restoration{}, hint.With(fmt.Errorf("read the archive of release %s: %w", to.Release, err),
			"download it again: st-history %s --previous | st-verify | st-apply", m.Dest)
	}
	defer old.Close()
	// What only the failed deploy protected or spared may already be data that is worth keeping.
	old.spec.Spare = append([]*exclude.Filter{d.pending.Filter()}, d.spec.Spare...)
	pending, err := tree.Stage(ctx, old.spec)
	if err != nil {
		return Restoration{}, err
	}
	defer func() { d.Log.Warn(pending.Discard()) }()
	if err := pending.Commit(); err != nil {
		return Restoration{Begun: true}, err
	}
	return Restoration{Begun: true, Report: pending.Report()}, nil
}

func (d *inPlace) HasFiles() bool { return !blank(d.spec.Dest) }
func (d *inPlace) Staged() Dir    { return Dir{} }
func (d *inPlace) Live() Dir      { return Dir{} }

func (d *inPlace) Protects() []string {
	if d.pending == nil {
		return nil
	}
	return d.pending.Filter().Patterns()
}
