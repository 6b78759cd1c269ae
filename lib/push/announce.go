package push

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/admission"
	"github.com/stretcher/stretcher/lib/internal/fleet/census"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/job"
)

// maxEvent is what the envelope leaves of a gossiped message's 512 bytes. The name is in it twice.
const maxEvent = 380

// plan is an announcement that is ready to be made.
type plan struct {
	app  fleet.App // without a name if the manifest has no app
	next fleet.Announcement
}

// prepare checks the URL, the manifest and, for a rollout, the fleet.
func (ps *pusher) prepare(ctx context.Context) (*plan, error) {
	if url := ps.rec.ManifestURL; strings.HasSuffix(url, "?xxxxx") || strings.Contains(url, "xxxxx@") {
		return nil, hint.With(fmt.Errorf("the secret in %s is hidden, as in all records and in Consul", url), "give st-push the whole URL on stdin")
	}
	if err := ps.checkEvent(); err != nil {
		return nil, err
	}
	data, err := ps.manifestText(ctx)
	if err != nil {
		return nil, err
	}
	if release := manifest.Release(data); ps.rec.Release != "" && release != ps.rec.Release {
		return nil, hint.With(fmt.Errorf("%s no longer holds release %s", ps.rec.ManifestURL, ps.rec.Release), "give st-push the URL of a manifest that does")
	}
	ps.rec.Release = manifest.Release(data)
	m, warnings, err := manifest.Preview(data)
	if len(ps.rec.Uploads) == 0 { // or st-pack has said so
		for _, warning := range warnings {
			ps.log.Warnf("manifest: %s", warning)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("manifest %s: %w", ps.rec.ManifestURL, err)
	}

	p := &plan{next: fleet.Announcement{
		Known: fleet.Known{Release: ps.rec.Release}, ManifestURL: ps.rec.ManifestURL, Rollout: m.Rollout,
	}}
	if ps.Key != "" {
		p.next.Triggers = append(p.next.Triggers, job.Event{Source: job.ConsulKey, Name: ps.Key})
	}
	if ps.Event != "" {
		p.next.Triggers = append(p.next.Triggers, job.Event{Source: job.ConsulEvent, Name: ps.Event})
		p.next.Filter = fleet.Filter{Node: ps.Node, Service: ps.Service, Tag: ps.Tag}
	}
	if p.app, err = fleet.Connect(m.App); err != nil || m.Rollout == nil {
		return p, err
	}
	return p, ps.checkPopulation(ctx, p.app, m.Rollout)
}

func (ps *pusher) checkEvent() error {
	if ps.Event != "" && len(ps.Event+ps.Event+ps.rec.ManifestURL+ps.Node+ps.Service+ps.Tag) > maxEvent {
		return ps.errTooLong()
	}
	return nil
}

func (ps *pusher) errTooLong() error {
	return hint.With(fmt.Errorf("the manifest's URL, at %d bytes, is too long for a Consul event", len(ps.rec.ManifestURL)),
		"an event holds at most 380 bytes with its name and filters; announce with --key instead")
}

func (ps *pusher) checkPopulation(ctx context.Context, app fleet.App, rule *job.Rollout) error {
	population := app.Population(rule)
	hosts, err := app.Hosts(ctx, population)
	if err != nil {
		return err
	}
	if len(hosts) == 0 && !ps.AllowEmpty {
		return hint.With(fmt.Errorf("%s has no instance in Consul, so the rollout would hold no host back", population),
			"check rollout.service and rollout.tag, and that the token may read the service; for its first deploy, give --allow-empty")
	}
	warnings, err := admission.Review(rule, hosts)
	for _, warning := range warnings {
		ps.log.Warnf("%s", warning)
	}
	return err
}

// announce opens the announcement before it fires the event, so that no host hears of one that does not exist.
func (ps *pusher) announce(ctx context.Context, p *plan) error {
	var before *fleet.Announcement
	if p.app.Name != "" {
		v, err := ps.lookBack(ctx, p.app)
		if err != nil {
			return err
		}
		if before = v.Announcement; before != nil && before.Key() != "" && ps.Key != "" && before.Key() != ps.Key {
			ps.log.Warnf("the last release of %s was announced by key %s, not %s", p.app.Name, before.Key(), ps.Key)
		}
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // half an announcement helps no one
	if err := ps.open(ctx, p); err != nil {
		return err
	}

	said := &job.Announcement{App: p.app.Name, ID: p.next.ID, Key: ps.Key}
	var ways []string
	if ps.Key != "" {
		ps.rec.Announcement, ways = said, append(ways, "key "+ps.Key)
	}
	if ps.Event != "" {
		id, err := ps.fire(ctx, p)
		if err != nil && ps.Key != "" {
			return fmt.Errorf("the key %s was written, but: %w", ps.Key, err)
		} else if err != nil {
			if p.app.Name != "" {
				ps.log.Warn(p.app.Withdraw(ctx, p.next.ID, before))
			}
			return err
		}
		said.Event, said.EventID = ps.Event, id
		ps.rec.Announcement, ways = said, append(ways, "event "+ps.Event)
	}
	ps.log.Infof("announced release %s by %s: %s", ps.rec.Release, strings.Join(ways, " and "), ps.rec.ManifestURL)
	return nil
}

// open makes the announcement, if there is an app, and writes the key, if there is one.
func (ps *pusher) open(ctx context.Context, p *plan) error {
	switch {
	case p.app.Name != "" && ps.Key != "":
		return p.app.OpenWithKey(ctx, &p.next, ps.Key, ps.rec.ManifestURL)
	case p.app.Name != "":
		return p.app.Open(ctx, &p.next)
	case ps.Key != "":
		return p.app.WriteKey(ctx, ps.Key, ps.rec.ManifestURL)
	}
	return nil
}

// lookBack also records a completion that no host saw, as when the last one that lacked the release left the fleet.
func (ps *pusher) lookBack(ctx context.Context, app fleet.App) (*fleet.View, error) {
	v, err := app.View(ctx, census.Population{})
	if err == nil && v.Announcement != nil {
		err = app.NoteCompletion(ctx, v)
	}
	return v, err
}

// fire returns the event's ID, by which hosts find the announcement.
func (ps *pusher) fire(ctx context.Context, p *plan) (id string, err error) {
	err = fleet.Call(ctx, "fire the event "+ps.Event, func(_ *api.QueryOptions, w *api.WriteOptions) (err error) {
		id, _, err = p.app.Consul.Event().Fire(&api.UserEvent{
			Name: ps.Event, Payload: []byte(ps.rec.ManifestURL), NodeFilter: ps.Node, ServiceFilter: ps.Service, TagFilter: ps.Tag,
		}, w)
		return err
	})
	if err != nil && strings.Contains(err.Error(), "exceeds") {
		return "", ps.errTooLong()
	} else if err == nil && p.app.Name != "" {
		sent := job.Event{Source: job.ConsulEvent, Name: ps.Event, ID: id}
		ps.log.Warn(p.app.Update(ctx, p.next.ID, func(an *fleet.Announcement) { an.Sent(sent) })) // or the first host does it
	}
	return id, err
}
