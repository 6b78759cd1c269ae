// Package push is st-push: it uploads a packed release, and tells the hosts of it.
package push

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/record"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/internal/release/trigger"
	"github.com/stretcher/stretcher/lib/internal/store"
	"github.com/stretcher/stretcher/lib/job"
)

// Options are the flags of st-push.
type Options struct {
	cli.CommonFlags
	cli.SourceFlags

	Key     string `placeholder:"KEY" help:"Write the manifest's URL to this Consul key, which also reaches new and restarted hosts."`
	Event   string `placeholder:"NAME" help:"Fire a Consul event of this name."`
	Node    string `placeholder:"REGEXP" help:"Only nodes whose name matches get the event."`
	Service string `placeholder:"REGEXP" help:"Only nodes with a service whose name or ID matches get the event."`
	Tag     string `placeholder:"REGEXP" help:"With --service, only nodes where that has a matching tag."`

	AllowEmpty   bool `help:"Announce a rollout although its service has no instance yet."`
	AllowMissing bool `help:"Announce a release although its archive or signature is not found."`
	ReuseKey     bool `env:"-" help:"Announce by a key that belongs to another app, and so take it over."`

	Rollback string `xor:"action" env:"-" placeholder:"APP" help:"Announce the last earlier release that no host failed on. Reads no stdin."`
	Halt     string `xor:"action" env:"-" placeholder:"APP" help:"Stop the rollout: no further host starts. Reads no stdin."`
	Resume   string `xor:"action" env:"-" placeholder:"APP" help:"Announce the rollout's release again, for the hosts that lack it. Reads no stdin."`
}

// Validate is called by kong.
func (o Options) Validate() error {
	switch app := o.Rollback + o.Halt + o.Resume; {
	case o.Event == "" && o.Node+o.Service+o.Tag != "":
		return errors.New("--node, --service and --tag filter an event, and need --event")
	case o.Tag != "" && o.Service == "":
		return errors.New("--tag needs --service")
	case strings.HasPrefix(o.Key, "/") || strings.HasSuffix(o.Key, "/"):
		return errors.New("--key must neither begin nor end with a slash")
	case app != "" && !manifest.ValidApp(app):
		return fmt.Errorf("%q is not the name of an app", app)
	case strings.HasPrefix(o.Key, board.Prefix):
		return errors.New("--key must lie outside stretcher/v1/, which holds the hosts' reports")
	}
	for _, filter := range []string{o.Node, o.Service, o.Tag} {
		if _, err := regexp.Compile(filter); err != nil {
			return fmt.Errorf("filter of the event: %w", err)
		}
	}
	return nil
}

// ReadsStdin tells the command line whether to say what it is waiting for.
func (o Options) ReadsStdin() bool { return o.Rollback+o.Halt+o.Resume == "" }

type pusher struct {
	Options
	process cli.Process
	log     *logging.Logger
	client  *store.Client
	rec     *job.Record
}

// Run prints the job's record, and returns the exit code.
func Run(ctx context.Context, p cli.Process, o Options) int {
	log := logging.New(p.Stderr, "st-push", o.LogFormat)
	client, err := store.New(store.Config(o.SourceFlags), log)
	if err != nil {
		log.Error(err)
		return cli.ExitUsage
	}
	ps := &pusher{Options: o, process: p, log: log, client: client, rec: record.NewRecord()}
	stdout := startRecordEarly(ctx, p.Stdout)
	switch {
	case o.Halt != "":
		err = ps.halt(ctx)
	case o.Resume != "":
		err = ps.resume(ctx)
	case o.Rollback != "":
		err = ps.rollback(ctx)
	default:
		err = ps.push(ctx)
	}
	if err != nil {
		record.Fail(ps.rec, log, err)
	}
	ps.rec.Manifest, ps.rec.ManifestURL = nil, redact.URL(ps.rec.ManifestURL)
	for i, upload := range ps.rec.Uploads {
		ps.rec.Uploads[i].URL = redact.URL(upload.URL)
	}
	return record.Finish(stdout(), log, ps.rec)
}

// push refuses a release that must not be announced before it uploads anything, as far as that can be known.
func (ps *pusher) push(ctx context.Context) error {
	if err := ps.readInput(ctx); err != nil || ps.rec.Status != job.Pending {
		return err
	}
	announcing := ps.Key+ps.Event != ""
	if !announcing && len(ps.rec.Uploads) == 0 {
		return hint.With(errors.New("there is nothing to upload, and no way to announce"), "give --key or --event")
	}
	var plan *plan
	if announcing {
		var err error
		plan, err = ps.prepare(ctx)
		if err != nil {
			return err
		}
	}
	uploads := ps.rec.Uploads
	if err := ps.upload(ctx); err != nil {
		return err
	}
	if !announcing {
		ps.log.Infof("release %s is at %s; it was not announced", ps.rec.Release, ps.rec.ManifestURL)
		return nil
	}
	if err := ps.checkStored(ctx, plan.needed, uploads); err != nil {
		return err
	}
	return ps.announce(ctx, plan)
}

// readInput takes a record from st-pack or st-push, or the URL of a manifest.
func (ps *pusher) readInput(ctx context.Context) error {
	data, err := record.ReadInput(ctx, ps.process.Stdin)
	if err != nil {
		return err
	}
	rec, err := record.Decode(data)
	if err == nil {
		ps.rec = rec
		if rec.Status == job.Pending && rec.ManifestURL == "" {
			return errors.New("the job record has no manifest_url")
		}
		rec.Announcement = nil
		return nil
	} else if !errors.Is(err, record.ErrNoRecord) {
		return err
	}
	asked, err := trigger.Read(data, func(string) string { return "" })
	ps.rec.ManifestURL = asked.URL
	if err != nil || asked.URL == "" {
		return hint.With(errors.New("stdin is neither a record from st-pack nor the URL of one manifest"),
			"see st-push --help")
	}
	return nil
}
