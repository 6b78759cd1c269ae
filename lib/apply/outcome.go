package apply

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/stretcher/stretcher/lib/internal/host/cache"
	"github.com/stretcher/stretcher/lib/internal/host/metrics"
	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/internal/release/checksum"
	"github.com/stretcher/stretcher/lib/job"
)

// dest is the name under which the host remembers the job's dest, or "".
func (d *deploy) dest() string {
	if d.rec.Manifest == nil || d.rec.Manifest.Dest == "" {
		return ""
	}
	return tree.Resolve(d.rec.Manifest.Dest)
}

func (d *deploy) loadHistory() (err error) {
	d.history, err = d.store.Dest(d.dest())
	good, _ := d.history.LastGood()
	d.release.previous = good.Release
	return err
}

// checkReplay skips a job whose event was handled before, or has been overtaken.
func (d *deploy) checkReplay(ctx context.Context) error {
	if d.Force || d.DryRun || d.byHand() {
		return nil
	}
	same, newer, err := d.store.Recall(d.rec, d.dest(), time.Now())
	switch {
	case same != nil:
		d.rec.Status, d.rec.Reason = job.Skipped, fmt.Sprintf("this event was handled at %s (%s); --force runs it again", same.Time.Format(time.RFC3339), same.Status)
		if d.hasAppLock && same.Release == d.rec.Release {
			d.member.Tell(ctx, same.Status, true)
		}
	case newer != nil:
		d.log.Warnf("event %q with LTime %d arrived after the one with LTime %d", newer.Name, d.rec.Event.LTime, newer.LTime)
		d.rec.Status, d.rec.Reason = job.Skipped, fmt.Sprintf("a newer event for %s was handled first; --force runs this one", cmp.Or(newer.App, newer.Scope))
	}
	return err
}

// inherit takes over a job that an earlier stage has failed. If its event is a
// replay there was nothing to do, whatever has become of its files since.
func (d *deploy) inherit(ctx context.Context) {
	if d.rec.Error == nil {
		d.rec.Error = &job.Error{Stage: "an earlier stage", Message: "no reason given"}
	}
	known := d.openStore() == nil && d.checkReplay(ctx) == nil
	if d.rec.Status == job.Skipped {
		d.rec.Error = nil
		return
	}
	if known && d.dest() != "" {
		_ = d.loadHistory() // only for the failure hooks' environment
	}
	d.reportEarlyFailure(ctx)
}

// save stores the outcome. The deploy is what it is by now, so trouble here is only warned of.
func (d *deploy) save() {
	seconds := d.seconds()
	if d.rec.Result != nil {
		d.rec.Result.Seconds = seconds
	}
	if d.dest() != "" && d.rec.Reason == "" {
		d.log.Warn(d.saveHistory(seconds))
	}
	if d.phase > preparing && !d.byHand() {
		d.log.Warn(d.store.Remember(d.rec, d.dest(), time.Now()))
	}
	d.store.Forget()
}

func (d *deploy) seconds() float64 { return float64(time.Since(d.started).Milliseconds()) / 1000 }

func (d *deploy) writeMetrics() {
	if d.MetricsFile == "" || d.DryRun {
		return
	}
	outcome := metrics.Outcome{Release: d.rec.Release, Status: d.rec.Status, Ended: time.Now(), Took: time.Since(d.started)}
	if d.rec.Manifest != nil {
		outcome.Dest = d.rec.Manifest.Dest
	}
	d.log.Warn(outcome.Write(d.MetricsFile))
}

func (d *deploy) saveHistory(seconds float64) error {
	rec := d.rec
	entry := state.Deploy{
		Time: d.started.UTC(), Seconds: seconds, Release: rec.Release, Status: rec.Status, Dir: d.release.dir,
		ManifestURL: rec.ManifestURL, Manifest: rec.Manifest, Archive: rec.Archive,
	}
	if rec.Error != nil {
		entry.Error = rec.Error.Message
	}
	entry.Origin, _ = d.origin()
	if s, ok := d.files.(*synced); ok && s.pending != nil && d.phase >= committing {
		entry.Protects = s.pending.Filter().Patterns()
	}
	switch seq := d.history.Add(entry); {
	case d.back != nil && d.back.restored:
		d.history.Live = d.back.to.Seq
	case d.phase == committed:
		d.history.Live = seq
	case d.phase == committing:
		d.history.Live = 0
	}
	if d.phase == committed {
		d.log.Warn(d.pin())
	}
	return d.store.Save(d.history)
}

// pin keeps in the cache the archive that is live and those that a rollback needs.
func (d *deploy) pin() error {
	c, err := cache.Open(d.CacheDir)
	if err != nil {
		return err
	}
	sums := []checksum.Sum{checksum.Sum(d.rec.Manifest.Checksum)}
	for _, good := range d.history.Restorable() {
		if good.Manifest != nil {
			sums = append(sums, checksum.Sum(good.Manifest.Checksum))
		}
	}
	if err := c.Pin(d.history.Dest, sums); err != nil {
		return err
	}
	// With no limit this evicts nothing, but clears away what a crash left. st-verify
	// does that only when it downloads, and the run after a crash seldom has to.
	return c.Prune(math.MaxInt64)
}
