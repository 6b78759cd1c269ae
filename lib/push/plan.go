package push

import (
	"context"
	"fmt"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/internal/fleet/consul"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/job"
)

// plan is an announcement that has been checked, and is ready to be made.
type plan struct {
	consul *consul.Client
	app    board.App // without a name if the manifest has no app
	next   fleet.Announcement
	needed []download // still to be checked, after the upload
}

// prepare checks the URL, the manifest, the key and the event and, for a rollout, the fleet.
func (ps *pusher) prepare(ctx context.Context) (*plan, error) {
	if err := ps.checkURL(); err != nil {
		return nil, err
	}
	m, err := ps.loadManifest(ctx)
	if err != nil {
		return nil, err
	}
	client, err := consul.Connect()
	if err != nil {
		return nil, err
	}
	app := board.On(client, m.App)
	if err := ps.checkOwners(ctx, app); err != nil {
		return nil, err
	}
	if err := ps.widenService(ctx, client); err != nil {
		return nil, err
	}
	p := &plan{consul: client, app: app, next: ps.announcementOf(m), needed: ps.downloadsOf(m)}
	return p, ps.checkPopulation(ctx, p.app, m.Rollout)
}

func (ps *pusher) checkURL() error {
	url := ps.rec.ManifestURL
	if hidesSecret(url) {
		err := fmt.Errorf("the secret in %s is hidden, as in all records and in Consul", url)
		return hint.With(err, "give st-push the whole URL on stdin")
	}
	if ps.Event != "" && !ps.event().Fits() {
		return ps.errTooLong()
	}
	return nil
}

func hidesSecret(url string) bool {
	return strings.HasSuffix(url, "?xxxxx") || strings.Contains(url, "xxxxx@")
}

func (ps *pusher) event() consul.Event {
	filter := fleet.Filter{Node: ps.Node, Service: ps.Service, Tag: ps.Tag}
	return consul.Event{Name: ps.Event, Payload: ps.rec.ManifestURL, Filter: filter}
}

func (ps *pusher) errTooLong() error {
	err := fmt.Errorf("the manifest's URL, at %d bytes, is too long for a Consul event", len(ps.rec.ManifestURL))
	return hint.With(err, "an event holds a URL of 300 bytes at most from Consul 1.21 on, "+
		"and on any version 380 bytes with its name and filters; announce with --key instead")
}

// loadManifest also sets the record's release, or checks it if that is set.
func (ps *pusher) loadManifest(ctx context.Context) (*job.Manifest, error) {
	data, err := ps.manifestText(ctx)
	if err != nil {
		return nil, err
	}
	release := manifest.Release(data)
	if ps.rec.Release != "" && release != ps.rec.Release {
		err := fmt.Errorf("%s no longer holds release %s", ps.rec.ManifestURL, ps.rec.Release)
		return nil, hint.With(err, "give st-push the URL of a manifest that does")
	}
	ps.rec.Release = release
	m, warnings, err := manifest.Preview(data)
	if len(ps.rec.Uploads) == 0 { // otherwise st-pack has already warned
		for _, warning := range warnings {
			ps.log.Warnf("manifest: %s", warning)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("manifest %s: %w", ps.rec.ManifestURL, err)
	}
	if m.Src == "" && manifest.HasVariableSrc(data) {
		ps.log.Warnf("cannot tell whether the archive exists: src depends on a variable, so only the hosts know it")
	}
	return m, nil
}

func (ps *pusher) announcementOf(m *job.Manifest) fleet.Announcement {
	an := fleet.Announcement{ManifestURL: ps.rec.ManifestURL, Rollout: m.Rollout}
	an.Release = ps.rec.Release
	if ps.Key != "" {
		an.Triggers = append(an.Triggers, job.Event{Source: job.ConsulKey, Name: ps.Key})
	}
	if ps.Event != "" {
		an.Triggers = append(an.Triggers, job.Event{Source: job.ConsulEvent, Name: ps.Event})
		an.Filter = ps.event().Filter
	}
	return an
}

func (ps *pusher) checkPopulation(ctx context.Context, app board.App, rule *job.Rollout) error {
	if rule == nil {
		return nil
	}
	population := fleet.PopulationOf(app.Name, rule)
	hosts, err := app.Hosts(ctx, population)
	if err != nil {
		return err
	}
	if len(hosts) == 0 && !ps.AllowEmpty {
		err := fmt.Errorf("%s has no instance in Consul, so the rollout would hold no host back", population)
		return hint.With(err, "check rollout.service and rollout.tag, and that the token may read the service; "+
			"for its first deploy, give --allow-empty")
	}
	warnings, err := fleet.ReviewZones(rule, hosts)
	for _, warning := range warnings {
		ps.log.Warnf("%s", warning)
	}
	return err
}
