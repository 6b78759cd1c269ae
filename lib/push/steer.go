package push

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"aead.dev/minisign"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/internal/fleet/consul"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/job"
)

// current returns an app's announcement, which must exist.
func (ps *pusher) current(ctx context.Context, name string) (board.App, *fleet.Announcement, error) {
	client, err := consul.Connect()
	if err != nil {
		return board.App{}, nil, err
	}
	app := board.On(client, name)
	v, err := readFleet(ctx, app)
	if err != nil {
		return app, nil, err
	}
	if v.Announcement == nil {
		err := fmt.Errorf("no release of app %s has been announced", name)
		return app, nil, hint.With(err, "give the name that its manifest has under app")
	}
	return app, v.Announcement, nil
}

func (ps *pusher) halt(ctx context.Context) error {
	app, an, err := ps.current(ctx, ps.Halt)
	if err != nil {
		return err
	}
	ps.rec.Release, ps.rec.ManifestURL = an.Release, an.ManifestURL
	if an.Rollout == nil {
		return hint.With(fmt.Errorf("release %s has no rollout, so its hosts wait for nothing", an.Release),
			"go back with st-push --rollback %s", app.Name)
	}
	if err := app.Halt(ctx, an.ID, "stopped with st-push --halt", false); err != nil {
		return err
	}
	ps.rec.Announcement = &job.Announcement{App: app.Name, ID: an.ID}
	ps.log.Infof("halted the rollout of release %s; hosts that hold a slot will finish", an.Release)
	return nil
}

func (ps *pusher) resume(ctx context.Context) error {
	_, an, err := ps.current(ctx, ps.Resume)
	if err != nil {
		return err
	}
	if an.Rollout == nil {
		return hint.With(fmt.Errorf("release %s has no rollout to resume", an.Release),
			"give st-push its URL to announce it again: %s", an.ManifestURL)
	}
	same := repeat{release: an.Release, url: an.ManifestURL, resume: true, rollback: an.Rollback}
	return ps.announceAgain(ctx, an, same)
}

func (ps *pusher) rollback(ctx context.Context) error {
	app, an, err := ps.current(ctx, ps.Rollback)
	if err != nil {
		return err
	}
	completed, err := app.Completed(ctx)
	if err != nil {
		return err
	}
	// An old release that was announced again and did not complete counts like any other that failed.
	at := slices.IndexFunc(completed, func(c board.Completion) bool { return c.Release == an.Release })
	if at >= 0 && (an.Rollback || at == len(completed)-1) {
		completed = completed[:at]
	}
	if len(completed) == 0 {
		return hint.With(fmt.Errorf("no release of app %s before %s reached every host", app.Name, an.Release),
			"give st-push the URL of the manifest to go back to")
	}
	good := completed[len(completed)-1]
	ps.log.Infof("going back from release %s to %s", an.Release, good.Release)
	return ps.announceAgain(ctx, an, repeat{release: good.Release, url: good.ManifestURL, rollback: true})
}

// repeat is a stored release that is to be announced again.
type repeat struct {
	release, url     string
	resume, rollback bool
}

// announceAgain uses the key and the event of the last announcement, unless flags give others.
// An event keeps its filters: without them it would reach hosts that run something else.
func (ps *pusher) announceAgain(ctx context.Context, last *fleet.Announcement, r repeat) error {
	ps.rec.Release, ps.rec.ManifestURL = r.release, ps.lastingURL(ctx, r.release, r.url)
	if ps.Key+ps.Event == "" {
		for _, t := range last.Triggers {
			if t.Source == job.ConsulKey {
				ps.Key = t.Name
			}
			if t.Source == job.ConsulEvent {
				ps.Event, ps.Node, ps.Service, ps.Tag = t.Name, last.Filter.Node, last.Filter.Service, last.Filter.Tag
			}
		}
	}
	if ps.Key+ps.Event == "" {
		err := fmt.Errorf("release %s was announced by neither a Consul key nor a Consul event", last.Release)
		return hint.With(err, "give --key or --event")
	}
	p, err := ps.prepare(ctx)
	if err != nil {
		return err
	}
	p.next.Resume, p.next.Rollback = r.resume, r.rollback
	return ps.announce(ctx, p)
}

// lastingURL exchanges latest.yml, which may have moved on, for the name that st-pack gave the release beside it.
func (ps *pusher) lastingURL(ctx context.Context, release, url string) string {
	folder, ok := strings.CutSuffix(url, "/"+manifest.LatestName)
	if !ok {
		return url
	}
	own := folder + "/" + manifest.Name(release)
	var signature minisign.Signature
	text, err := ps.client.ReadAll(ctx, url+".minisig", manifest.MaxSize)
	if err == nil && signature.UnmarshalText(text) == nil {
		own = folder + "/" + manifest.SignedName(release, signature.KeyID)
	}
	if data, err := ps.client.ReadAll(ctx, own, manifest.MaxSize); err != nil || manifest.Release(data) != release {
		return url
	}
	return own
}
