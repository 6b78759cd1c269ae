// Package apply is st-apply: it runs a manifest's hooks and puts its archive in place.
package apply

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/record"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/internal/host/hook"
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
		d := &deploy{Options: o, process: p, log: log, rec: rec, started: time.Now()}
		if o.HookStdoutFD != 0 {
			unix.CloseOnExec(int(o.HookStdoutFD)) // or a hook's daemon would hold it open
			d.hookStdout = os.NewFile(uintptr(o.HookStdoutFD), "hook stdout")
		}
		if d.handle(ctx); d.differs && o.ExitCode {
			code = cli.ExitFailed
		}
	}
	rec.Manifest, rec.ManifestURL = nil, redact.URL(rec.ManifestURL)
	return max(code, record.Finish(p.Stdout, log, rec))
}

// readRecord outwaits a signal for a moment: the stage before has had it too,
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

// handle takes a job to its verdict, which is the last line of the log.
func (d *deploy) handle(ctx context.Context) {
	d.release = &release{id: d.rec.Release, url: d.rec.ManifestURL, manifest: d.rec.Manifest}
	if m := d.rec.Manifest; m != nil && len(m.Commands.Success)+len(m.Commands.Failure) > 0 {
		d.transcript = new(hook.Transcript)
		defer d.transcript.Close()
		for _, line := range d.rec.Log {
			_, _ = io.WriteString(d.transcript, line+"\n")
		}
		d.log.CopyTo(d.transcript)
	}

	d.member = d.newMember()
	if d.rec.Status == job.Failed {
		d.inherit(ctx)
	} else {
		d.run(ctx)
	}
	if d.rec.Status == job.Skipped || d.rec.Status == job.Superseded {
		d.log.Infof("%s: %s", d.rec.Status, d.rec.Reason)
		return
	}
	d.writeMetrics()
	verdict := d.verdict()
	d.notify(ctx, verdict)
	if d.rec.Error != nil {
		d.log.Error(errors.New(verdict))
	} else {
		d.log.Infof("%s", verdict)
	}
}
