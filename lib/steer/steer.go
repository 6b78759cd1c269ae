// Package steer is st-fleet: it approves, halts, resumes, rolls back, restarts, freezes and holds, and shows who did.
package steer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/piped"
	"github.com/stretcher/stretcher/lib/internal/command/record"
	"github.com/stretcher/stretcher/lib/internal/command/result"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/internal/operator"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/internal/store"
	"github.com/stretcher/stretcher/lib/job"
)

// errPassedOn reports a record of a failure on stdin, which becomes this command's record.
var errPassedOn = errors.New("the job on stdin has failed")

// Run carries out one verb, prints its record or on a terminal a summary, and returns the exit code.
func Run(ctx context.Context, p cli.Process, o Options) int {
	out := result.New(p.Stdout, o.JSON)
	log := logging.New(out.Fold(p.Stderr, o.LogFormat), "st-fleet", o.LogFormat)
	client, err := store.New(store.Config(o.SourceFlags), log)
	if err == nil {
		err = checkEmpty(p.Flags)
	}
	if err != nil {
		log.Error(err)
		return cli.ExitUsage
	}
	o = o.withHost()
	o.By = operator.Who(o.By, p.Getenv)
	op := operator.New(o.settings(), client, log, out, record.NewRecord())
	if err := op.OpenChannel(p.Flags); err != nil {
		log.Error(err)
		return cli.ExitUsage
	}
	if o.Verb == "log" {
		return runLog(ctx, p, o, op)
	}
	out.StartEarly(ctx)
	app, err := findApp(ctx, p.Stdin, o.App, op)
	if err == nil {
		err = act(ctx, o, op, app)
	}
	if err != nil && !errors.Is(err, errPassedOn) {
		record.Fail(op.Record, log, err)
	}
	return op.Finish()
}

func act(ctx context.Context, o Options, op *operator.Operator, app board.App) error {
	switch o.Verb {
	case "approve":
		return op.Approve(ctx, app)
	case "halt":
		return op.Halt(ctx, app, "stopped by "+o.By)
	case "resume":
		return op.Resume(ctx, app, operator.Decision(o.Once))
	case "rollback":
		return op.Rollback(ctx, app, operator.RollbackOptions{To: o.To, Force: o.Force, DryRun: o.DryRun})
	case "restart":
		return op.Restart(ctx, app)
	case "freeze":
		until, err := parseUntil(o.Until, time.Now())
		if err != nil {
			return err
		}
		return op.Freeze(ctx, app, until)
	case "thaw":
		return op.Thaw(ctx, app)
	case "hold":
		return op.Hold(ctx, app, o.Host, o.Force)
	case "unhold":
		return op.Unhold(ctx, app, o.Host)
	case "forget":
		return op.Forget(ctx, app, o.Host)
	default:
		return fmt.Errorf("%q is no verb of st-fleet", o.Verb)
	}
}

// findApp returns the app of the record on stdin, or if there is none, the one that is named.
func findApp(ctx context.Context, stdin io.Reader, name string, op *operator.Operator) (board.App, error) {
	if name+op.Channel != "" {
		in, ok := piped.Open(stdin)
		if !ok {
			return op.App(ctx, name)
		}
		switch comes, err := in.AwaitRecord(ctx, op.Log, false); {
		case err != nil:
			return board.App{}, err
		case !comes:
			return op.App(ctx, name)
		}
	}
	said, err := readAnnouncement(ctx, stdin, op)
	if err != nil {
		return board.App{}, err
	}
	if name != "" && name != said.App {
		return board.App{}, hint.With(fmt.Errorf("the record on stdin is of app %s, not %s", said.App, name),
			"leave out the app's name, or the record")
	}
	if err := op.UseChannelOf(said); err != nil {
		return board.App{}, err
	}
	op.Only = said.ID
	return op.App(ctx, said.App)
}

func readAnnouncement(ctx context.Context, stdin io.Reader, op *operator.Operator) (*job.Announcement, error) {
	data, err := record.ReadInput(ctx, stdin)
	if err != nil {
		return nil, err
	}
	switch rec, err := record.Decode(data); {
	case err != nil:
		return nil, hint.With(err, "name an app, or pipe in the record of st-push")
	case rec.Status == job.Failed || rec.Status == job.RolledBack:
		op.Record = rec
		return nil, errPassedOn
	case rec.Announcement == nil:
		return nil, hint.With(errors.New("the record's release has not been announced"),
			"name an app, or give st-push --key, --event or --channel")
	case !manifest.ValidApp(rec.Announcement.App):
		return nil, hint.With(errors.New("the record's manifest has no app, so there is no fleet to steer"),
			"add app: NAME to the manifest")
	default:
		return rec.Announcement, nil
	}
}
