package apply

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/host/space"
	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/job"
)

// locks owns the locks of one deploy, and clears up after runs that were interrupted while they held them.
type locks struct {
	dir     state.Dir
	log     *logging.Logger
	timeout time.Duration
	disk    space.Host // makes room for a lock's file

	held   []*state.Lock
	hasApp bool
}

// No dest has these names, since a dest begins with a slash.
func appLock(app string) string    { return "app " + app }
func byHandLock(app string) string { return "app " + app + " by hand" }

// take waits for the app and for dest.
func (l *locks) take(ctx context.Context, rec *job.Record, i intent) error {
	m := rec.Manifest
	if err := l.takeApp(ctx, appOf(rec), i); err != nil {
		return err
	}
	if err := l.takePath(ctx, m.Dest, rec.Release); err != nil || m.Dest == "" {
		return err
	}
	// Two names for one directory meet at its real path. That lock comes second,
	// as the deploy that held the first may have pointed the name elsewhere.
	if resolved := tree.Resolve(m.Dest); resolved != m.Dest {
		if err := l.takePath(ctx, resolved, rec.Release); err != nil {
			return err
		}
	}
	l.cleanOrphans(tree.Resolve(m.Dest))
	return nil
}

// takeApp gives the host's one report about the app one writer, whatever dests its releases have.
// A rollback by hand first takes another lock, which tells a run that waits for a slot to give way.
func (l *locks) takeApp(ctx context.Context, app string, i intent) error {
	if app == "" {
		return nil
	}
	names := []string{appLock(app)}
	if i.kind == rollbackByHand {
		names = []string{byHandLock(app), appLock(app)}
	}
	for _, name := range names {
		lock, err := l.waitFor(ctx, name)
		if err != nil {
			return err
		}
		l.held = append(l.held, lock)
	}
	l.hasApp = true
	return nil
}

func (l *locks) waitFor(ctx context.Context, name string) (lock *state.Lock, err error) {
	err = l.disk.Try(ctx, l.dir.Path, func() (err error) {
		lock, err = l.dir.Lock(ctx, name, l.timeout)
		return err
	})
	return lock, err
}

// tryApp takes the app's lock without waiting. It returns false only if another run has it.
func (l *locks) tryApp(ctx context.Context, app string) bool {
	if l.hasApp || l.dir.Path == "" {
		return true
	}
	lock, err := l.dir.Lock(ctx, appLock(app), 0)
	if err == nil {
		l.held, l.hasApp = append(l.held, lock), true
	}
	return !errors.Is(err, state.ErrHeld)
}

func (l *locks) rollingBackByHand(app string) bool { return l.dir.Held(byHandLock(app)) }

func (l *locks) takePath(ctx context.Context, path, release string) error {
	lock, err := l.waitFor(ctx, path)
	if err != nil {
		return err
	}
	warned := l.interrupted() != nil
	l.held = append(l.held, lock)
	lock.Claim(path, release, time.Now())
	leftovers := l.clean(path)
	switch {
	case warned:
	case lock.Abandoned != nil:
		l.warnInterrupted(*lock.Abandoned)
	case leftovers:
		l.log.Warnf("an earlier deploy to %s was interrupted", path)
	}
	return nil
}

// interrupted returns the claim of the last run in dest if that never ended, or nil.
func (l *locks) interrupted() *state.Claim {
	for _, lock := range l.held {
		if lock.Abandoned != nil {
			return lock.Abandoned
		}
	}
	return nil
}

// resumes reports whether the last run in dest was of this release, and was interrupted.
func (l *locks) resumes(release string) bool {
	return slices.ContainsFunc(l.held, func(lock *state.Lock) bool {
		return lock.Abandoned != nil && lock.Abandoned.Release == release
	})
}

// committing notes in the claims that dest is about to change.
func (l *locks) committing() {
	for _, lock := range l.held {
		lock.Committing()
	}
}

// recorded tells the locks whether the history has all that their claims say.
func (l *locks) recorded(all bool) {
	for _, lock := range l.held {
		if all {
			lock.Recorded()
		} else {
			lock.Unrecorded()
		}
	}
}

func (l *locks) release() {
	for _, lock := range l.held {
		lock.Release()
	}
}

// clean removes what an interrupted run has staged, and reports whether there was any.
func (l *locks) clean(dest string) bool {
	if dest == "" {
		return false
	}
	found, err := tree.Clean(dest)
	l.log.Warn(err)
	return found
}

func (l *locks) warnInterrupted(claim state.Claim) {
	to := ""
	if claim.Dest != "" {
		to = " to " + claim.Dest
	}
	l.log.Warnf("the deploy of release %s%s, begun at %s, was interrupted",
		claim.Release, to, claim.Started.Format(time.RFC3339))
}

// cleanOrphans clears up after interrupted runs whose dest no later deploy may name: those
// beside this one, where each release has a new dest, and any that is over a day old.
func (l *locks) cleanOrphans(dest string) {
	scope := state.Scope(dest)
	orphaned := func(c state.Claim) bool {
		if c.Dest == "" {
			return false
		}
		sibling := scope != dest && filepath.Dir(tree.Resolve(c.Dest)) == scope
		return sibling || time.Since(c.Started) > 24*time.Hour
	}
	for _, lock := range l.dir.Abandoned(orphaned) {
		l.warnInterrupted(*lock.Abandoned)
		l.clean(lock.Abandoned.Dest)
		if err := l.record(lock.Abandoned); err != nil {
			l.log.Warn(err)
		} else {
			lock.Recorded()
		}
		lock.Release()
	}
}

// record enters an interrupted run in the history of its dest.
func (l *locks) record(claim *state.Claim) error {
	if tree.Resolve(claim.Dest) != claim.Dest {
		return nil // the run has also claimed the real path
	}
	history, err := l.dir.History(claim.Dest)
	if err != nil || !history.AddInterrupted(claim) {
		return err
	}
	return l.dir.Save(history)
}
