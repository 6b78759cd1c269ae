package apply

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
	"github.com/stretcher/stretcher/lib/internal/host/releasedir"
	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/job"
)

// synced is the rsync and mv strategies: dest itself becomes the release.
type synced struct {
	spec     tree.Spec
	log      *logging.Logger
	strategy job.Strategy
	hasPre   bool
	resumes  func() bool
	store    state.Store
	pending  *tree.Pending
	placed   *tree.Report // set if an interrupted run has already moved the tree into place
}

// prepare is called once dest is locked.
func (s *synced) prepare() error {
	if err := releasedir.Guard(s.spec.Dest, string(s.strategy)); err != nil {
		return err
	}
	s.spec.Receipt = s.store.Receipt(tree.Resolve(s.spec.Dest))
	return nil
}

func (s *synced) stage(ctx context.Context) (err error) {
	if err := s.prepare(); err != nil {
		return err
	}
	s.pending, err = tree.Stage(ctx, s.spec)
	if _, notYet := errors.AsType[tree.NotYet](err); notYet && s.hasPre {
		// pre may prepare the place. The archive, at least, can be proved sound now.
		s.log.Infof("staging after the pre hooks, as it is not possible yet: %v", err)
		rehearsal := s.spec
		rehearsal.DryRun = true
		_, err = tree.Stage(ctx, rehearsal)
		return err
	}
	if err == nil && s.spec.Whole && !s.hasPre {
		return s.vacant(ctx)
	}
	return err
}

func (s *synced) recheck(ctx context.Context, afterPre bool) (err error) {
	final := afterPre || !s.hasPre
	if s.pending == nil && !final {
		return nil
	}
	if s.pending == nil {
		s.pending, err = tree.Stage(ctx, s.spec)
	} else {
		var restaged bool
		if restaged, err = s.pending.Recheck(ctx); restaged && err == nil {
			s.log.Infof("staged again, as the host had changed meanwhile")
		}
	}
	if err == nil && s.spec.Whole && final {
		return s.vacant(ctx)
	}
	return err
}

// vacant lets dest exist in one case: a run of this release was cut short, and
// dest holds all of the release. That run's post hooks may still be owed.
func (s *synced) vacant(ctx context.Context) error {
	taken := s.pending.Vacant()
	if taken == nil || !s.resumes() {
		return taken
	}
	rehearsal := s.spec
	rehearsal.Whole, rehearsal.DryRun = false, true
	plan, err := tree.Stage(ctx, rehearsal)
	if err != nil {
		return cmp.Or(context.Cause(ctx), taken)
	}
	report := plan.Report()
	if report.Added+report.Changed > 0 {
		return taken
	}
	s.log.Infof("the interrupted deploy had already moved this release to %s", s.spec.Dest)
	s.placed = &tree.Report{Unchanged: report.Unchanged}
	return nil
}

func (s *synced) commit() (tree.Report, error) {
	if s.placed != nil {
		return *s.placed, dirfd.SyncDir(filepath.Dir(s.spec.Dest))
	}
	return s.pending.Report(), s.pending.Commit()
}

func (s *synced) plan(ctx context.Context) (tree.Report, error) {
	if err := s.prepare(); err != nil {
		return tree.Report{}, err
	}
	if _, err := os.Lstat(s.spec.Dest); err == nil && s.spec.Whole {
		s.log.Warnf("%s exists, so sync_strategy mv fails unless a pre hook removes it", s.spec.Dest)
	}
	s.spec.Whole, s.spec.DryRun = false, true
	pending, err := tree.Stage(ctx, s.spec)
	if err != nil {
		return tree.Report{}, err
	}
	return pending.Report(), nil
}

func (s *synced) finish(job.Status) {
	if s.pending == nil {
		return
	}
	if receipt := s.pending.Receipt(); receipt != nil {
		_ = s.store.SaveReceipt(tree.Resolve(s.spec.Dest), receipt) // it only saves time
	}
	s.log.Warn(s.pending.Discard())
}
