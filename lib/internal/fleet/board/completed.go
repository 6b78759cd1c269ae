package board

import (
	"context"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet"
)

const maxCompleted = 20

// Completion is a release that reached every host.
type Completion struct {
	Release     string    `json:"release"`
	ManifestURL string    `json:"manifest_url"` // without secrets
	Time        time.Time `json:"time"`
}

type completed struct {
	Releases []Completion `json:"releases"` // oldest first
}

func (a App) readCompleted(ctx context.Context) (releases []Completion, version uint64, err error) {
	entry, err := a.Board.Get(ctx, a.key(completedKey))
	if err != nil || entry.Version == 0 {
		return nil, 0, err
	}
	list, err := decode[completed](entry)
	return list.Releases, entry.Version, err
}

// Completed returns the releases that reached every host, oldest first.
func (a App) Completed(ctx context.Context) ([]Completion, error) {
	releases, _, err := a.readCompleted(ctx)
	return releases, err
}

// NoteCompletion records the view's release if every host has it. Each host
// calls it after its own report, so the last one to report sees them all.
func (a App) NoteCompletion(ctx context.Context, v *View) error {
	if !v.Outcome("").Everywhere() {
		return nil
	}
	an := v.Announcement
	return untilNoConflict(ctx, func() error {
		releases, version, err := a.readCompleted(ctx)
		if err != nil {
			return err
		}
		switch at := slices.IndexFunc(releases, func(c Completion) bool { return c.Release == an.Release }); {
		case at >= 0 && at == len(releases)-1:
			return nil
		case at >= 0 && an.Rollback: // a release that was rolled back from is no place to go back to
			releases = releases[:at]
		case at >= 0:
			releases = slices.Delete(releases, at, at+1)
		}
		releases = append(releases, Completion{an.Release, an.ManifestURL, time.Now().UTC()})
		list := completed{releases[max(len(releases)-maxCompleted, 0):]}
		op := fleet.Op{Verb: fleet.SetIf, Key: a.key(completedKey), Version: version, Value: encode(list)}
		return a.Board.Write(ctx, "record the completed release", op)
	})
}
