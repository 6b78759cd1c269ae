package prune

import (
	"context"
	"errors"
	"slices"

	"github.com/stretcher/stretcher/lib/internal/store"
)

// A round removes about this much at most. That bounds the room that backups take in a
// bucket, and the time for which an archive is missing if a st-push has come in between.
const (
	roundGroups = 200
	roundBytes  = 10 << 30
)

// remove deletes what is doomed, in rounds, and returns the last survey. It tries each group once.
func (pr *pruner) remove(ctx context.Context, s *survey) (*survey, error) {
	tried := map[string]bool{}
	// A killed run may have deleted something that is wanted now.
	if err := pr.restore(ctx, s); err != nil {
		return nil, err
	}
	for first := true; ; first = false {
		batch := s.nextBatch(tried)
		if len(batch) == 0 && (!first || !slices.ContainsFunc(s.groups(), (*group).hasBackup)) {
			return s, nil
		}
		if first {
			if err := pr.checkRight(ctx, batch); err != nil {
				return nil, err
			}
		}
		next, err := pr.round(ctx, batch)
		if err != nil {
			return nil, err
		}
		s = next
	}
}

// nextBatch returns doomed groups that have not been tried: the oldest releases, and the archives that they free.
func (s *survey) nextBatch(tried map[string]bool) []*group {
	var batch []*group
	var size int64
	blocks := func(namer *group) bool {
		removed := tried[namer.name] && namer.stored() == nil // by the last round, whose survey still has its backup
		return !removed && !slices.Contains(batch, namer)
	}
	add := func(g *group) {
		if g == nil || !g.doomed() || tried[g.name] || slices.ContainsFunc(s.namers[g.id], blocks) {
			return
		}
		batch, tried[g.name] = append(batch, g), true
		for _, f := range g.files {
			size += f.readable().Size
		}
	}
	oldestFirst := slices.Clone(s.releases)
	slices.Reverse(oldestFirst)
	for _, g := range slices.Concat(oldestFirst, s.archives, s.leftovers) {
		if len(batch) >= roundGroups || size >= roundBytes {
			break
		}
		add(g)
		// In the same round, because this manifest may be the only proof that st-push wrote the archive.
		add(s.byName[g.content.archive])
	}
	return batch
}

// checkRight deletes a backup that is not there, so that an account that may only write leaves none behind.
func (pr *pruner) checkRight(ctx context.Context, batch []*group) error {
	at := slices.IndexFunc(batch, func(g *group) bool { return !g.hasBackup() })
	if at < 0 {
		return nil
	}
	return pr.folder.Delete(ctx, store.Entry{Name: batch[at].name + backupSuffix})
}

// round takes a batch through the steps in the package's comment.
func (pr *pruner) round(ctx context.Context, batch []*group) (*survey, error) {
	if err := pr.backUp(ctx, batch); err != nil {
		return nil, err
	}
	err := pr.deleteDoomed(ctx, batch, release)
	if err == nil {
		err = pr.deleteDoomed(ctx, batch, archive, leftover)
	}
	// Whatever has gone wrong, and after a signal too, what has been deleted must be looked at again.
	ctx = context.WithoutCancel(ctx)
	var s *survey
	if err == nil {
		s, err = pr.survey(ctx)
	}
	if err != nil {
		pr.log.Warn(pr.restoreAfterFailure(ctx))
		return nil, err
	}
	if err := pr.restore(ctx, s); err != nil {
		return nil, err
	}
	return s, pr.dropBackups(ctx, s, batch)
}

func (pr *pruner) backUp(ctx context.Context, batch []*group) error {
	return inParallel(ctx, len(batch), func(ctx context.Context, i int) error {
		for _, f := range batch[i].files {
			if f.stored == nil || f.backup != nil || batch[i].kind == leftover {
				continue
			}
			if err := pr.folder.Copy(ctx, *f.stored, f.name+backupSuffix); store.IgnoreNotFound(err) != nil {
				return err
			}
		}
		return nil
	})
}

// deleteDoomed deletes the groups of some kinds, if a new survey finds them as they were, and still doomed.
func (pr *pruner) deleteDoomed(ctx context.Context, batch []*group, kinds ...kind) error {
	batch = slices.DeleteFunc(slices.Clone(batch), func(g *group) bool { return !slices.Contains(kinds, g.kind) })
	if len(batch) == 0 {
		return nil
	}
	s, err := pr.survey(ctx)
	if err != nil {
		return err
	}
	return inParallel(ctx, len(batch), func(ctx context.Context, i int) error {
		g := s.byName[batch[i].name]
		if g == nil || !g.doomed() || s.isNamed(g) || !g.isReversible(batch[i]) {
			return nil
		}
		for _, f := range g.files {
			if f.stored == nil {
				continue
			}
			if err := pr.folder.Delete(ctx, *f.stored); errors.Is(err, store.ErrChanged) {
				return nil
			} else if err != nil {
				return err
			}
			if g.kind == leftover {
				pr.report.addRemoved(g, f)
			}
		}
		return nil
	})
}

// isReversible reports whether every file has its backup, and has not been written since an earlier survey.
func (g *group) isReversible(earlier *group) bool {
	return !slices.ContainsFunc(g.files, func(f *file) bool {
		was := earlier.file(f.name)
		unchanged := f.stored != nil && was != nil && was.stored != nil && was.stored.Version == f.stored.Version
		return f.stored != nil && (!unchanged || f.backup == nil && g.kind != leftover)
	})
}

// toRestore returns the deleted files that are wanted, in the order of an upload: a manifest comes last.
func (s *survey) toRestore() (files []*file) {
	for _, g := range slices.Concat(s.archives, s.releases) {
		for _, f := range slices.Backward(g.files) {
			if f.stored == nil && s.isWanted(g) {
				files = append(files, f)
			}
		}
	}
	return files
}

func (pr *pruner) restore(ctx context.Context, s *survey) error {
	for _, f := range s.toRestore() {
		if err := pr.folder.Copy(ctx, *f.backup, f.name); err != nil {
			return err
		}
		pr.log.Infof("restored %s, which has come into use again", f.name)
		pr.report.Restored = append(pr.report.Restored, f.name)
		restored := *f.backup
		restored.Name = f.name
		f.stored = &restored
	}
	return nil
}

// restoreAfterFailure does without the fleet if it must. It drops no backup, and leaves the rest to the next run.
// Restoring everything would be wrong: a bucket dates a copy anew, and old releases would pass for the newest.
func (pr *pruner) restoreAfterFailure(ctx context.Context) error {
	s, err := pr.survey(ctx)
	if err != nil {
		s, err = pr.readFolder(ctx)
		if err != nil {
			return err
		}
		s.decide(pr.options, nil)
	}
	return pr.restore(ctx, s)
}

// dropBackups makes the deletions final. It leaves the backups of doomed groups that a later round will take.
// Those of manifests go first, so that a manifest that can be restored always has its archive and signature.
func (pr *pruner) dropBackups(ctx context.Context, s *survey, batch []*group) error {
	for _, groups := range [][]*group{s.releases, s.archives} {
		err := inParallel(ctx, len(groups), func(ctx context.Context, i int) error {
			g := groups[i]
			if g.doomed() && !slices.ContainsFunc(batch, func(b *group) bool { return b.name == g.name }) {
				return nil
			}
			for _, f := range g.files {
				if f.backup == nil {
					continue
				}
				if err := pr.folder.Delete(ctx, store.Entry{Name: f.backup.Name}); err != nil {
					return err
				}
				if f.stored == nil {
					pr.report.addRemoved(g, f)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
