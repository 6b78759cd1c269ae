package push

import (
	"context"
	"fmt"
	"slices"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/internal/fleet/consul"
	"github.com/stretcher/stretcher/lib/internal/release/trust"
	"github.com/stretcher/stretcher/lib/job"
)

// current reads the fleet of an app, which must have an announcement.
func (ps *pusher) current(ctx context.Context, name string) (board.App, *board.View, error) {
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
	return app, v, nil
}

func (ps *pusher) halt(ctx context.Context) error {
	app, v, err := ps.current(ctx, ps.Halt)
	if err != nil {
		return err
	}
	an := v.Announcement
	ps.rec.Release, ps.rec.ManifestURL = an.Release, an.ManifestURL
	if an.Rollout == nil {
		return hint.With(fmt.Errorf("release %s has no rollout, so its hosts wait for nothing", an.Release),
			"go back with st-push --rollback %s", app.Name)
	}
	if v.Outcome("").AllUpdated() {
		return hint.With(fmt.Errorf("the rollout of release %s has finished, so there is nothing to halt", an.Release),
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
	_, v, err := ps.current(ctx, ps.Resume)
	if err != nil {
		return err
	}
	an := v.Announcement
	if an.Rollout == nil {
		return hint.With(fmt.Errorf("release %s has no rollout to resume", an.Release),
			"give st-push its URL to announce it again: %s", an.ManifestURL)
	}
	same := repeat{release: an.Release, url: an.ManifestURL, resume: true, rollback: an.Rollback}
	return ps.announceAgain(ctx, an, same)
}

// repeat is a stored release that is to be announced again.
type repeat struct {
	release, url     string
	resume, rollback bool
}

// announceAgain uses the key and the event of the last announcement, unless flags give others.
// An event keeps its filters: without them it would reach hosts that run something else.
func (ps *pusher) announceAgain(ctx context.Context, last *fleet.Announcement, r repeat) error {
	ps.rec.Release, ps.rec.ManifestURL = r.release, trust.LastingURL(ctx, ps.client, r.release, r.url)
	if ps.Key+ps.Event == "" {
		for _, t := range last.Triggers {
			if t.Source == job.ConsulKey {
				ps.Key = t.Name
			}
			if t.Source == job.ConsulEvent {
				ps.Event, ps.Node, ps.Tag = t.Name, last.Filter.Node, last.Filter.Tag
				ps.Service = withoutIDs(last.Filter.Service)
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
	// The index only saves bandwidth, which is not worth a warning in the midst of a repair.
	needed := slices.DeleteFunc(p.needed, func(d download) bool { return d.kind == job.UploadIndex })
	if err := ps.checkStored(ctx, needed, nil); err != nil {
		return err
	}
	p.next.Resume, p.next.Rollback = r.resume, r.rollback
	return ps.announce(ctx, p)
}
