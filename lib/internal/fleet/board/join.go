package board

import (
	"context"
	"strconv"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/job"
)

// fillTime is how long st-push gets to write down the ID of an event that it has just fired.
const fillTime = 3 * time.Second

// Join finds the announcement that a job belongs to, and makes it if this host is the
// first to hear of it. It returns the current announcement, and the ID of the job's own.
// The two differ if the job has been superseded.
func (a App) Join(ctx context.Context, rec *job.Record) (current *fleet.Announcement, id string, err error) {
	start := time.Now()
	for settled := false; !settled && err == nil; {
		err = untilNoConflict(ctx, func() (err error) {
			current, err = a.Announcement(ctx)
			if err != nil {
				return err
			}
			if current == nil {
				return a.replace(ctx, nil, announcementFor(rec))
			}
			id, settled = current.FindJob(rec)
			if a.isNewDespiteIndex(ctx, current, rec) {
				id, settled = "", false
				return a.replace(ctx, current, announcementFor(rec))
			}
			if !settled {
				settled, err = a.place(ctx, current, rec, time.Since(start))
			}
			return err
		})
	}
	return current, id, err
}

// isNewDespiteIndex finds a new write to the announcement's key that looks like an old one. An import or
// a rebuilt cluster starts the indexes again, so only the key itself can say which write is the newest.
func (a App) isNewDespiteIndex(ctx context.Context, current *fleet.Announcement, rec *job.Record) bool {
	trigger := fleet.TriggerOf(rec)
	if trigger.Source != job.ConsulKey || current.Key() != trigger.Name {
		return false
	}
	id, found := current.Find(trigger, rec.Release)
	sameManifest := current.Release == rec.Release || current.ManifestURL == redact.URL(rec.ManifestURL)
	if id == current.ID && sameManifest || !found && !current.NewerThan(trigger, time.Now()) {
		return false
	}
	entry, err := a.Board.Get(ctx, trigger.Name)
	url, _ := job.ParsePayload(string(entry.Value))
	return err == nil && strconv.FormatUint(entry.Version, 10) == trigger.ID && url == rec.ManifestURL
}

// place deals with a trigger that no announcement lists. Unless the job is
// superseded, the caller reads the announcement again.
func (a App) place(
	ctx context.Context, current *fleet.Announcement, rec *job.Record, waited time.Duration,
) (superseded bool, err error) {
	trigger, now := fleet.TriggerOf(rec), time.Now()
	expected := fleet.Identified(trigger) && current.FillIn(trigger)
	switch {
	case expected && waited < fillTime:
		return false, pause.For(ctx, 50*time.Millisecond)
	case current.Release == rec.Release && (expected || current.Adopt(trigger, now)):
		return false, a.save(ctx, current)
	case !expected && fleet.Identified(trigger) && current.NewerThan(trigger, now):
		return true, nil
	default:
		return false, a.replace(ctx, current, announcementFor(rec))
	}
}

// announcementFor is the announcement of a release that did not come through st-push.
func announcementFor(rec *job.Record) *fleet.Announcement {
	triggers := []job.Event{fleet.TriggerOf(rec)}
	identity := fleet.Identity{Release: rec.Release, Triggers: triggers, Rollback: rec.Rollback, Restart: rec.Restart}
	an := &fleet.Announcement{Identity: identity, ManifestURL: rec.ManifestURL, Rollout: fleet.RuleOf(rec)}
	if rec.Manifest != nil {
		an.Labels = rec.Manifest.Labels
	}
	return an
}
