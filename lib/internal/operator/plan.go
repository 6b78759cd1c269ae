package operator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/internal/fleet/consul"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/job"
)

// Repack is the remedy for a packed file that is gone or has changed.
const Repack = "run st-pack again, on this machine"

// Plan is an announcement that has been checked, and is ready to be made.
type Plan struct {
	app      board.App // without a name if the manifest has no app
	manifest *job.Manifest
	next     fleet.Announcement
	entry    fleet.LogEntry
	replaces string     // if set, the ID of the only announcement whose place it may take
	needed   []download // still to be checked, after the upload
}

// Prepare checks the record's release, the key and the event, and the fleet. It changes nothing.
func (op *Operator) Prepare(ctx context.Context) (*Plan, error) {
	p, err := op.draft(ctx)
	if err != nil {
		return nil, err
	}
	if op.Paused && p.manifest.App == "" {
		return nil, hint.With(errors.New("--paused needs an app, and the manifest has none"),
			"add app: NAME to the manifest")
	}
	if op.channel != nil {
		p.app, err = op.appToPush(ctx, p.manifest.App)
	} else {
		p.app, err = op.App(ctx, p.manifest.App)
	}
	if err != nil {
		return nil, err
	}
	return p, op.check(ctx, p)
}

func (op *Operator) draft(ctx context.Context) (*Plan, error) {
	if err := op.checkURL(); err != nil {
		return nil, err
	}
	m, err := op.loadManifest(ctx)
	if err != nil {
		return nil, err
	}
	p := &Plan{manifest: m, needed: op.downloadsOf(m), entry: fleet.LogEntry{Action: fleet.Push}}
	p.next = fleet.Announcement{ManifestURL: op.Record.ManifestURL, Rollout: m.Rollout, By: op.By}
	p.next.Release, p.next.Labels = op.Record.Release, m.Labels
	return p, nil
}

func (op *Operator) check(ctx context.Context, p *Plan) error {
	var err error
	if op.channel != nil {
		err = op.checkForChannel(ctx, p)
	} else {
		err = op.checkOwners(ctx, p.app)
	}
	if err != nil {
		return err
	}
	if err := op.checkFleet(ctx, p); err != nil {
		return err
	}
	if err := op.widenService(ctx, op.consul); err != nil {
		return err
	}
	op.addTriggers(&p.next)
	return op.checkPopulation(ctx, p.app, p.next.Rollout)
}

// checkFleet refuses an app that is frozen, and what an older host would not obey.
func (op *Operator) checkFleet(ctx context.Context, p *Plan) error {
	if p.app.Name == "" {
		return nil
	}
	v, err := p.app.View(ctx, fleet.Population{})
	if err != nil {
		return err
	}
	if err := v.Orders.Refuses(p.app.Name, p.next.Identity, time.Now()); err != nil {
		return explain(p.app, err)
	}
	op.warnOfStepBack(v, p)
	heldOld := slices.DeleteFunc(v.Outdated(), func(node string) bool { return !v.Orders.IsHeld(node) })
	switch old, setting := v.Outdated(), newSetting(p.manifest); {
	case len(old) == 0:
	case len(heldOld) > 0:
		return hint.With(errOutdated(heldOld, "a hold"), "upgrade it, or lift the hold with st-fleet unhold %s %s",
			p.app.Name, heldOld[0])
	case p.next.Restart:
		return errOutdated(old, "a restart")
	case op.Paused:
		return errOutdated(old, "a pause")
	case setting != "":
		op.Log.Warnf("stretcher 1.0.0 refuses a manifest with %s; upgrade %s", setting, table.Some(old))
	}
	return nil
}

// newSetting names a setting for which 1.0.0 refuses the manifest, or returns "".
func newSetting(m *job.Manifest) string {
	switch {
	case hasOnceHook(m):
		return "a once hook"
	case hasHook(m, func(h job.Hook) bool { return h.Irreversible }):
		return "an irreversible hook"
	case hasHook(m, job.Hook.HasOptions):
		return "a hook that is a map"
	case m.Rollout != nil && m.Rollout.Waves != "":
		return "waves of canaries"
	case m.Rollout != nil && m.Rollout.Manual:
		return "bake: manual"
	default:
		return ""
	}
}

// manifestText returns the manifest from where st-pack left it, or else from its URL.
func (op *Operator) manifestText(ctx context.Context) ([]byte, error) {
	for _, u := range op.Record.Uploads {
		if u.Kind == job.UploadManifest {
			data, err := os.ReadFile(u.Path)
			if err != nil {
				return nil, hint.With(fmt.Errorf("read the packed manifest: %w", err), Repack)
			}
			return data, nil
		}
	}
	return op.store.ReadAll(ctx, op.Record.ManifestURL, manifest.MaxSize)
}

func (op *Operator) checkURL() error {
	url := op.Record.ManifestURL
	if hidesSecret(url) {
		err := fmt.Errorf("the secret in %s is hidden, as in all records and in Consul", url)
		return hint.With(err, "give st-push the whole URL on stdin")
	}
	if op.Event != "" && !op.event().Fits() {
		return op.errTooLong()
	}
	return nil
}

func hidesSecret(url string) bool {
	return strings.HasSuffix(url, "?xxxxx") || strings.Contains(url, "xxxxx@")
}

func (op *Operator) event() consul.Event {
	filter := fleet.Filter{Node: op.Node, Service: op.Service, Tag: op.Tag}
	return consul.Event{Name: op.Event, Payload: job.Payload(op.Record.ManifestURL, op.Paused), Filter: filter}
}

func (op *Operator) errTooLong() error {
	err := fmt.Errorf("the manifest's URL, at %d bytes, is too long for a Consul event", len(op.Record.ManifestURL))
	if op.Paused {
		err = fmt.Errorf("%w, with the %d bytes that mark it as paused", err, len(job.Payload("", true)))
	}
	return hint.With(err, "an event holds a URL of 300 bytes at most from Consul 1.21 on, "+
		"and on any version 380 bytes with its name and filters; announce with --key instead")
}

// loadManifest also sets the record's release, or checks it if that is set.
func (op *Operator) loadManifest(ctx context.Context) (*job.Manifest, error) {
	data, err := op.manifestText(ctx)
	if err != nil {
		return nil, err
	}
	release := manifest.Release(data)
	if op.Record.Release != "" && release != op.Record.Release {
		err := fmt.Errorf("%s no longer holds release %s", op.Record.ManifestURL, op.Record.Release)
		return nil, hint.With(err, "give st-push the URL of a manifest that does")
	}
	op.Record.Release = release
	m, warnings, err := manifest.Preview(data)
	if len(op.Record.Uploads) == 0 { // otherwise st-pack has already warned
		for _, warning := range warnings {
			op.Log.Warnf("manifest: %s", warning)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("manifest %s: %w", op.Record.ManifestURL, err)
	}
	if m.Src == "" && manifest.HasVariableSrc(data) {
		op.Log.Warnf("cannot tell whether the archive exists: src depends on a variable, so only the hosts know it")
	}
	return m, nil
}

func (op *Operator) addTriggers(an *fleet.Announcement) {
	if op.channel != nil {
		an.Triggers = append(an.Triggers, job.Event{Source: job.ChannelKey, Name: op.Key})
	} else if op.Key != "" {
		an.Triggers = append(an.Triggers, job.Event{Source: job.ConsulKey, Name: op.Key})
	}
	if op.Event != "" {
		an.Triggers = append(an.Triggers, job.Event{Source: job.ConsulEvent, Name: op.Event})
		an.Filter = op.event().Filter
	}
}

func (op *Operator) checkPopulation(ctx context.Context, app board.App, rule *job.Rollout) error {
	if rule == nil {
		return nil
	}
	population := fleet.PopulationOf(app.Name, rule)
	hosts, err := app.Hosts(ctx, population)
	if err != nil {
		return err
	}
	if len(hosts) == 0 && !op.AllowEmpty {
		err := fmt.Errorf("%s has no instance in Consul, so the rollout would hold no host back", population)
		return hint.With(err, "check rollout.service and rollout.tag, and that the token may read the service; "+
			"for its first deploy, give --allow-empty")
	}
	warnings, err := fleet.ReviewZones(rule, hosts)
	for _, warning := range warnings {
		op.Log.Warnf("%s", warning)
	}
	return err
}
