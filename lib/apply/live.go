package apply

import (
	"context"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/host/dest"
)

// live says what the host runs of the job's app, as the fleet is told it.
func (d *deploy) live() fleet.Live {
	// Between the commit and the saving of its outcome, the history is behind.
	if d.progress >= committing && !d.saved && d.rec.Manifest.Src != "" {
		if d.progress == committing || !d.dest.HasFiles() || d.dest.Live() != d.staged {
			return fleet.Live{}
		}
		return fleet.Live{Release: d.rec.Release, Archive: d.rec.Manifest.ArchiveID(), Labels: d.rec.Manifest.Labels}
	}
	deploy, ok := d.memory.live(d.fleet.app())
	if !ok {
		return fleet.Live{}
	}
	return fleet.Live{Release: deploy.Release, Archive: deploy.ArchiveID, Labels: deploy.Labels}
}

// runs reports whether the job's release is live and healthy, with none of its files missing.
// With exactly, none may have been changed either.
func (d *deploy) runs(ctx context.Context, exactly bool) bool {
	m := d.rec.Manifest
	live, ok := dest.Live(d.memory.dir, d.memory.history)
	if !ok || !live.Good() || live.Release != d.rec.Release || live.ArchiveID != m.ArchiveID() {
		return false
	}
	report, err := d.dest.Compare(ctx, dest.Request{Spare: d.memory.newerDeploys()})
	if err != nil || report.Added > 0 || exactly && report.Changed > 0 {
		return false
	}
	running := d.release()
	running.dir = d.dest.Live().Path
	return d.hooks.isHealthy(ctx, running)
}

// hasJustTakenStandIn finds the second of two runs, such as a boot script and a watch, that both saw a
// new host. An older deploy does not count: it may have come with an image, and then started no service here.
func (d *deploy) hasJustTakenStandIn(ctx context.Context) bool {
	if d.intent.kind != standIn || d.intent.forced {
		return false
	}
	recent := d.memory.previous.Ended().After(d.started.Add(-time.Minute))
	// During a slow download, the other run may even have gone on to the announced release.
	live, ok := d.memory.live(d.fleet.app())
	isAnnounced := live.Release == d.rec.InsteadOf && live.Release != d.rec.Release
	cameDuringLockWait := live.Ended().After(d.started)
	return ok && live.Good() && (isAnnounced || cameDuringLockWait) || recent && d.runs(ctx, false)
}

// adoptReplacedApp has a manifest without app reported all the same, if it has replaced the release of an app.
func (d *deploy) adoptReplacedApp(ctx context.Context) {
	replaced := d.memory.history.App
	if d.fleet.app() != "" || replaced == "" || d.progress < committing {
		return
	}
	if d.memory.isHomeOf(replaced) && d.locks.tryApp(ctx, replaced) {
		d.fleet.reportAs(replaced)
	}
}
