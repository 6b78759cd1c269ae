package operator

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/internal/store"
	"github.com/stretcher/stretcher/lib/internal/store/location"
	"github.com/stretcher/stretcher/lib/job"
)

// checkOwners refuses a key that belongs to another app, and warns of an event that another app uses.
// Hosts deploy whatever their watch brings, unless they run with --app.
func (op *Operator) checkOwners(ctx context.Context, app board.App) error {
	own := new(fleet.Announcement)
	if app.Name != "" {
		last, err := app.Announcement(ctx)
		if err != nil {
			return err
		} else if last != nil {
			own = last
		}
	}
	if op.Key != "" {
		if err := op.checkKey(ctx, app, own); err != nil {
			return err
		}
	}
	if op.Event != "" {
		op.warnOfSharedEvent(ctx, app, own)
	}
	return nil
}

func (op *Operator) checkKey(ctx context.Context, app board.App, own *fleet.Announcement) error {
	switch owner := op.keyOwner(ctx, app, own); {
	case owner == "" || owner == app.Name:
	case app.Name == "":
		op.Log.Warnf("the key %s belongs to app %s, and this manifest may be of another", op.Key, owner)
	case op.ReuseKey:
		op.Log.Infof("taking the key %s over from app %s", op.Key, owner)
	default:
		err := fmt.Errorf("the key %s belongs to app %s, and this manifest is of app %s", op.Key, owner, app.Name)
		return hint.With(err, "check --key; if the hosts that watch it are to deploy %s, give --reuse-key", app.Name)
	}
	return nil
}

// keyOwner returns the app that was last announced by the key, or "" if none is known.
// own is the app's current announcement, and empty if there is none.
func (op *Operator) keyOwner(ctx context.Context, app board.App, own *fleet.Announcement) string {
	entry, err := app.Board.Get(ctx, op.Key)
	if err != nil {
		return "" // a token that may not read the key may not write it either, and the write reports that
	}
	lastWrite := job.Event{Source: job.ConsulKey, Name: op.Key, ID: strconv.FormatUint(entry.Version, 10)}
	wroteLast := func(an *fleet.Announcement) bool {
		_, found := an.Find(lastWrite, "")
		return found
	}
	if own.Keyed && wroteLast(own) {
		return app.Name
	}
	hasBetterClaim := func(an, than *fleet.Announcement) bool {
		switch {
		case an.Key() != op.Key:
			return wroteLast(an)
		case than.Key() != op.Key:
			return !wroteLast(than)
		case an.Keyed != than.Keyed: // a URL that was put in the key by hand does not take it from st-push's app
			return an.Keyed
		default:
			return an.Time.After(than.Time)
		}
	}
	// An error means that the token may not list the other apps. The manifest in the key then decides.
	best, other := own, ""
	_, _ = board.FindApp(ctx, app.Board, func(an *fleet.Announcement) bool {
		if an.ID != own.ID && hasBetterClaim(an, best) {
			best = an
		}
		return false // to see every app
	})
	if best != own {
		other, _ = board.FindApp(ctx, app.Board, func(an *fleet.Announcement) bool { return an.ID == best.ID })
	}
	url, _ := job.ParsePayload(string(entry.Value))
	if other != "" || own.Key() == op.Key || url == "" || url == op.Record.ManifestURL {
		return other
	}
	name, err := op.appAt(ctx, url)
	if err != nil && ctx.Err() == nil {
		op.Log.Warnf("cannot tell which app the key %s belongs to: %v", op.Key, err)
	}
	return name
}

// appAt returns the app of the manifest at a URL that someone else may have chosen.
// So the headers, which may hold credentials, go only to the server of this release.
func (op *Operator) appAt(ctx context.Context, url string) (string, error) {
	config := op.Source
	config.Retry = new(uint)
	theirs, ours := location.Split(url), location.Split(op.Record.ManifestURL)
	if theirs.Scheme != ours.Scheme || theirs.Host != ours.Host {
		config.Header = nil
	}
	client, err := store.New(config, op.Log)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, lookLimit, errSilent)
	defer cancel()
	data, err := client.ReadAll(ctx, url, manifest.MaxSize)
	if err != nil {
		return "", err
	}
	m, _, err := manifest.Preview(data)
	if err != nil {
		return "", fmt.Errorf("manifest %s: %w", url, err)
	}
	return m.App, nil
}

// warnOfSharedEvent only warns, since filters and --app are ways to share an event's name safely.
func (op *Operator) warnOfSharedEvent(ctx context.Context, app board.App, own *fleet.Announcement) {
	same := func(t job.Event) bool { return t.Source == job.ConsulEvent && t.Name == op.Event }
	other, _ := board.FindApp(ctx, app.Board, func(an *fleet.Announcement) bool {
		return an.ID != own.ID && slices.ContainsFunc(an.Triggers, same)
	})
	if other != "" {
		op.Log.Warnf("app %s is announced by the event %s too; its hosts deploy this release, "+
			"unless a filter or their --app keeps it out", other, op.Event)
	}
}
