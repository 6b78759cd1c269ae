package apply

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/job"
)

// lock waits for dest, clears up after any run that was cut short there, and loads its history.
func (d *deploy) lock(ctx context.Context) error {
	if err := d.lockApp(ctx); err != nil {
		return err
	}
	dest := d.rec.Manifest.Dest
	if err := d.lockPath(ctx, dest); err != nil || dest == "" {
		return err
	}
	// Two names for one directory meet at its real path. That comes second, as
	// the deploy that held the first lock may have pointed the name elsewhere.
	if resolved := tree.Resolve(dest); resolved != dest {
		if err := d.lockPath(ctx, resolved); err != nil {
			return err
		}
	}
	d.adoptOrphans(dest)
	if err := d.loadHistory(); err != nil {
		return err
	}
	// A deploy that was interrupted before it had saved its outcome is entered now.
	if at := slices.IndexFunc(d.locks, func(l *state.Lock) bool { return l.Abandoned != nil }); at >= 0 {
		claim := d.locks[at].Abandoned
		if _, saved := d.history.Last(func(old state.Deploy) bool { return old.Ended().After(claim.Started) }); !saved {
			d.history.Add(state.Deploy{Time: claim.Started, Release: claim.Release, Status: job.Failed, Error: "interrupted"})
			if claim.MayHaveCommitted() {
				d.history.Live = 0
			}
			d.log.Warn(d.store.Save(d.history))
		}
	}
	return nil
}

// No dest has these names, since a dest begins with a slash.
func appLock(app string) string    { return "app " + app }
func urgentLock(app string) string { return "app " + app + " by hand" }

// lockApp gives the app's one report in Consul one writer, whatever dests its releases have.
// A deploy by hand first takes a lock that tells a run which waits for a slot to give way.
func (d *deploy) lockApp(ctx context.Context) error {
	app := d.rec.Manifest.App
	if app == "" {
		return nil
	}
	names := []string{appLock(app)}
	if d.byHand() {
		names = []string{urgentLock(app), appLock(app)}
	}
	for _, name := range names {
		lock, err := d.store.Lock(ctx, name, time.Duration(d.LockTimeout))
		if err != nil {
			return err
		}
		d.locks = append(d.locks, lock)
	}
	d.hasAppLock = true
	return nil
}

func (d *deploy) lockPath(ctx context.Context, path string) error {
	lock, err := d.store.Lock(ctx, path, time.Duration(d.LockTimeout))
	if err != nil {
		return err
	}
	reported := slices.ContainsFunc(d.locks, func(l *state.Lock) bool { return l.Abandoned != nil })
	d.locks = append(d.locks, lock)
	lock.Claim(path, d.rec.Release, time.Now())
	if leftovers := d.clean(path); reported {
		return nil
	} else if lock.Abandoned != nil {
		d.warnInterrupted(*lock.Abandoned)
	} else if leftovers {
		d.log.Warnf("an earlier deploy to %s was interrupted", path)
	}
	return nil
}

// resumes reports whether the last run in dest was of this release, and was cut short.
func (d *deploy) resumes() bool {
	return slices.ContainsFunc(d.locks, func(l *state.Lock) bool {
		return l.Abandoned != nil && l.Abandoned.Release == d.rec.Release
	})
}

func (d *deploy) clean(dest string) bool {
	if dest == "" {
		return false
	}
	found, err := tree.Clean(dest)
	if err != nil {
		d.log.Warn(err)
	}
	return found
}

func (d *deploy) warnInterrupted(claim state.Claim) {
	to := ""
	if claim.Dest != "" {
		to = " to " + claim.Dest
	}
	d.log.Warnf("the deploy of release %s%s, begun at %s, was interrupted", claim.Release, to, claim.Started.Format(time.RFC3339))
}

// adoptOrphans clears up after runs whose dest no later deploy will name: where
// each release has a new dest, the next one's is a sibling of theirs.
func (d *deploy) adoptOrphans(dest string) {
	scope := state.Scope(tree.Resolve(dest))
	for _, lock := range d.store.Abandoned(func(c state.Claim) bool {
		return c.Dest != "" && (filepath.Dir(tree.Resolve(c.Dest)) == scope && scope != tree.Resolve(dest) || time.Since(c.Started) > 24*time.Hour)
	}) {
		d.warnInterrupted(*lock.Abandoned)
		d.clean(lock.Abandoned.Dest)
		lock.Release()
	}
}
