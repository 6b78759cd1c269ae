package steer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/internal/operator"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/internal/store"
)

// Options are the arguments and flags of st-fleet.
type Options struct {
	cli.CommonFlags

	Verb string `arg:"" enum:"approve,halt,resume,rollback,restart,freeze,thaw,hold,unhold,forget,log" help:"One of approve, halt, resume, rollback, restart, freeze, thaw, hold, unhold, forget and log."`
	App  string `arg:"" optional:"" help:"The app. Without it or --channel, a record from st-push or st-fleet is read on stdin."`
	Host string `arg:"" optional:"" help:"For hold, unhold and forget: the host's node name."`

	Channel string `placeholder:"URL" help:"Act on this channel in a store, in place of Consul. The app's name may then be left out."`

	By     string `placeholder:"NAME" help:"Who does this, for the log (default: the CI's user, or the local one)."`
	Reason string `env:"-" placeholder:"TEXT" help:"Why, for the log. freeze and hold need one."`
	Until  string `env:"-" placeholder:"TIME" help:"When a freeze ends by itself: a duration, an RFC 3339 time, or a date (00:00 UTC)."`
	To     string `env:"-" placeholder:"ID" help:"The release that a rollback goes to, or the start of its ID (default: the last proven one)."`
	Force  bool   `env:"-" help:"Roll back even past an irreversible release, or hold a host that has never reported."`
	DryRun bool   `help:"Say what a rollback would do, and change nothing."`
	Once   string `env:"-" placeholder:"retry|done" help:"On resume, run a once hook again that failed or whose outcome is unknown, or count it as done."`
	JSON   bool   `help:"Print JSON: the log's entries, or the record even on a terminal."`

	Key     string `placeholder:"KEY" help:"Announce a resume, rollback or restart by this Consul key (default: as the last release was)."`
	Event   string `placeholder:"NAME" help:"Announce it by a Consul event of this name."`
	Node    string `placeholder:"REGEXP" help:"Only nodes whose name matches get the event."`
	Service string `placeholder:"REGEXP" help:"Only nodes with a service whose name or ID matches get the event."`
	Tag     string `placeholder:"REGEXP" help:"With --service, only nodes where that has a matching tag."`

	AllowEmpty   bool `help:"Announce a rollout although its service has no instance."`
	AllowMissing bool `help:"Announce a release although its archive or signature is not found."`
	ReuseKey     bool `env:"-" help:"Announce by a key that belongs to another app, and so take it over."`

	cli.SourceFlags
}

func (o Options) settings() operator.Settings {
	return operator.Settings{
		Key: o.Key, Event: o.Event, Node: o.Node, Service: o.Service, Tag: o.Tag, Source: store.Config(o.SourceFlags),
		Channel: o.Channel, By: o.By, Reason: o.Reason, AllowEmpty: o.AllowEmpty, AllowMissing: o.AllowMissing,
		ReuseKey: o.ReuseKey,
	}
}

// Validate is called by kong.
func (o Options) Validate() error {
	if o.Verb == "" {
		return nil // kong says that it is missing
	}
	_, badTime := parseUntil(o.Until, time.Now())
	for _, err := range []error{o.withHost().checkArguments(), o.checkFlags(), badTime, o.settings().Validate()} {
		if err != nil {
			return err
		}
	}
	return nil
}

func (o Options) takesHost() bool {
	return slices.Contains([]string{"hold", "unhold", "forget"}, o.Verb)
}

// withHost takes a lone name for the host's, since a channel knows its app.
func (o Options) withHost() Options {
	if o.Channel != "" && o.takesHost() && o.Host == "" {
		o.App, o.Host = "", o.App
	}
	return o
}

func (o Options) checkArguments() error {
	takesHost := o.takesHost()
	switch {
	case takesHost && o.Host == "" && o.Channel != "":
		return fmt.Errorf("%[1]s needs a host: st-fleet %[1]s --channel URL HOST", o.Verb)
	case o.App != "" && !manifest.ValidApp(o.App):
		return fmt.Errorf("%q is not the name of an app", o.App)
	case takesHost && o.Host == "":
		return fmt.Errorf("%[1]s needs an app and a host: st-fleet %[1]s APP HOST", o.Verb)
	case !takesHost && o.Host != "":
		return fmt.Errorf("%s acts on a whole app, and takes no further argument such as %q", o.Verb, o.Host)
	}
	return nil
}

func (o Options) checkFlags() error {
	for _, flag := range []struct {
		name  string
		given bool
	}{
		{"until", o.Until != ""}, {"once", o.Once != ""}, {"to", o.To != ""}, {"force", o.Force}, {"dry-run", o.DryRun},
	} {
		if verbs := o.verbsThatTake(flag.name); flag.given && !slices.Contains(verbs, o.Verb) {
			return fmt.Errorf("--%s is for %s, not for %s", flag.name, strings.Join(verbs, " and "), o.Verb)
		}
	}
	switch once := operator.Decision(o.Once); {
	case (o.Verb == "freeze" || o.Verb == "hold") && strings.TrimSpace(o.Reason) == "":
		return fmt.Errorf("%s needs --reason TEXT, which tells the others why", o.Verb)
	case once != "" && once != operator.Retry && once != operator.Done:
		return fmt.Errorf("--once takes retry or done, not %q", o.Once)
	}
	return nil
}

// checkEmpty refuses a flag whose value is empty, as from an unset shell variable. Its default may be far from
// what was meant.
func checkEmpty(given []string) error {
	for _, flag := range []string{"--to", "--until", "--once"} {
		if slices.Contains(given, flag+"=") {
			return errors.New(flag + " needs a value")
		}
	}
	return nil
}

// ReadsStdin tells the command line whether to say what it is waiting for.
func (o Options) ReadsStdin() bool { return o.App+o.Channel == "" }

// parseUntil returns the end of a freeze, which is zero for no text.
func parseUntil(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	until, err := time.Parse(time.RFC3339, text)
	if err != nil {
		until, err = time.Parse(time.DateOnly, text)
	}
	if err != nil {
		var length time.Duration
		length, err = parseLength(text)
		until = now.Add(length)
	}
	switch {
	case err != nil:
		return until, fmt.Errorf("--until %q is not a duration such as 48h or 2d, a time such as %s, or a date",
			text, "2030-01-02T09:00:00+01:00")
	case !until.After(now):
		return until, fmt.Errorf("--until %s is not in the future", text)
	}
	return until, nil
}

// parseLength needs a unit, since a bare 5 could mean seconds as well as days.
func parseLength(text string) (time.Duration, error) {
	if days, ok := strings.CutSuffix(text, "d"); ok {
		hours, err := time.ParseDuration(days + "h")
		return 24 * hours, err
	}
	return time.ParseDuration(text)
}
