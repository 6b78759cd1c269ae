// Package apply is st-apply: it runs a manifest's hooks and puts its archive in place.
// The steps of a deploy are in deploy.go.
package apply

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/record"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/internal/host/metrics"
	"github.com/stretcher/stretcher/lib/job"
)

// Options are the flags of st-apply.
type Options struct {
	cli.CommonFlags
	cli.DirFlags
	cli.ApplyFlags

	HookStdoutFD uint `name:"hook-stdout-fd" hidden:"" env:"-" help:"Send the stdout of success and failure hooks to this descriptor."`
}

// Run deploys the job on stdin, prints its final record, and returns the exit code.
func Run(ctx context.Context, p cli.Process, o Options) int {
	log := logging.New(p.Stderr, "st-apply", o.LogFormat)
	rec, err := readRecord(ctx, p.Stdin)
	code := cli.ExitOK
	if err != nil {
		rec = record.NewRecord()
		record.Fail(rec, log, err)
	} else if rec.Status == job.Pending || rec.Status == job.Failed {
		code = apply(ctx, p, o, log, rec)
	}
	rec.Manifest, rec.ManifestURL = nil, redact.URL(rec.ManifestURL)
	return max(code, record.Finish(p.Stdout, log, rec))
}

// readRecord goes on for a moment after a signal. The command before this one has had the signal too,
// and is about to print the failed record that the failure hooks need.
func readRecord(ctx context.Context, stdin io.Reader) (*job.Record, error) {
	ctx, cancel := outlast(ctx, 5*time.Second)
	defer cancel()
	data, err := record.ReadInput(ctx, stdin)
	if err != nil {
		return nil, err
	}
	rec, err := record.Decode(data)
	if errors.Is(err, record.ErrNoRecord) {
		err = hint.With(err, "st-verify makes one from a manifest: st-verify < deploy.yml | st-apply")
	}
	return rec, err
}

// apply takes a job to its verdict. It returns the exit code that --exit-code asks for.
func apply(ctx context.Context, p cli.Process, o Options, log *logging.Logger, rec *job.Record) int {
	d, noStateDir := newDeploy(p, o, log, rec)
	defer d.hooks.close()
	if rec.Status == job.Failed {
		d.inherit(ctx)
	} else if err := d.handle(ctx, p, o, noStateDir); err != nil {
		d.failEarly(ctx, err)
	}
	if d.retry {
		rec.Again = job.AgainNow
	} else if rec.Status != job.Deployed && !d.hadRelease {
		rec.Again = ""
	}
	d.locks.release() // before the success and failure hooks, which may start another deploy
	d.conclude(ctx, o.MetricsFile)
	if d.differs && o.ExitCode {
		return cli.ExitFailed
	}
	return cli.ExitOK
}

// handle deploys a pending job, or plans it. An error means that nothing was begun.
func (d *deploy) handle(ctx context.Context, p cli.Process, o Options, noStateDir error) error {
	if err := cmp.Or(validate(d.rec), noStateDir); err != nil {
		return err
	}
	if err := d.openDest(p, o); err != nil {
		return err
	}
	defer d.dest.Close()
	if d.intent.dryRun {
		return d.dryRun(ctx)
	}
	return d.run(ctx)
}

// conclude writes the metrics, runs the success or failure hooks, and logs the verdict as the last line.
func (d *deploy) conclude(signalled context.Context, metricsFile string) {
	rec := d.rec
	if rec.Status == job.Skipped || rec.Status == job.Superseded {
		d.log.Infof("%s: %s", rec.Status, rec.Reason)
		return
	}
	line := verdict(rec, d.result)
	if metricsFile != "" && !d.intent.dryRun && !d.restarts {
		d.log.Warn(writeMetrics(metricsFile, rec, d.started))
	}
	// A restart that went well is no deploy for a success hook to tell of.
	if rec.Manifest != nil && !d.intent.dryRun && (!d.restarts || rec.Error != nil) {
		ctx, cancel := outlast(signalled, d.grace)
		defer cancel()
		d.hooks.notify(ctx, d.release(), rec.Status, line)
	}
	if rec.Error != nil {
		d.log.Error(errors.New(line))
	} else {
		d.log.Infof("%s", line)
	}
}

func writeMetrics(path string, rec *job.Record, started time.Time) error {
	outcome := metrics.Outcome{Release: rec.Release, Status: rec.Status, Ended: time.Now(), Took: time.Since(started)}
	if rec.Manifest != nil {
		outcome.Dest = rec.Manifest.Dest
	}
	return outcome.Write(path)
}
