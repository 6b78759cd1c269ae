// Package pipeline is stretcher: it starts st-fetch, st-verify and st-apply, and joins them.
package pipeline

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/record"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/job"
)

// Options are the flags of stretcher: those of the three commands, and --json.
type Options struct {
	cli.CommonFlags
	cli.DirFlags
	cli.SourceFlags
	cli.FetchFlags
	cli.VerifyFlags
	cli.ApplyFlags

	JSON bool `help:"Print the final job record, in place of what success and failure hooks print."`
}

// Run deploys the event on stdin and returns the exit code.
func Run(ctx context.Context, p cli.Process, o Options) int {
	code := runPasses(ctx, p, o, logging.New(p.Stderr, "stretcher", o.LogFormat))
	if isHandler(p) {
		return cli.ExitOK // consul watch ends for good when its handler fails
	}
	return code
}

// run returns the final record, or nil after a usage error, and the exit code.
func run(ctx context.Context, p cli.Process, o Options, log *logging.Logger, fetchArgs []string) (*job.Record, int) {
	// All start at once, so that each is ready by the time its record comes.
	children, err := start(p, o, fetchArgs)
	if err != nil {
		rec := record.NewRecord()
		record.Fail(rec, log, err)
		return rec, cli.ExitFailed
	}
	defer context.AfterFunc(ctx, func() { forward(context.Cause(ctx), children) })()

	rec, code, standIn := record.NewRecord(), 0, false
	for i, c := range children {
		if i > 0 {
			c.feed(rec)
		}
		output, err := c.wait()
		code = c.cmd.ProcessState.ExitCode()
		if i == 0 && code == cli.ExitUsage {
			abandon(children[1:])
			return nil, code
		}
		next, decodeErr := record.Decode(output)
		switch {
		case decodeErr != nil:
			markLost(rec, log, c.name, err)
			code = cli.ExitFailed
		case i > 0 && failedBeforeReading(next, c.name):
			carryOver(rec, next)
		default:
			rec = next
		}
		standIn = standIn || rec.Again == job.AgainLater
	}
	// Whatever has become of a stand-in, the watch will not fire again for the announced release.
	if standIn && isHandler(p) && ctx.Err() == nil && rec.Status != job.Planned {
		rec.Again = job.AgainLater
	}
	if code != cli.ExitOK {
		code = cli.ExitFailed
	}
	return rec, code
}

// failedBeforeReading reports whether a command failed before it had read the job,
// as it does when a signal arrives while it waits for its input.
func failedBeforeReading(out *job.Record, name string) bool {
	return out.Status == job.Failed && out.Event == nil && out.Release == "" &&
		out.Error != nil && out.Error.Stage == name
}

// carryOver copies that failure into the job, which still has the failure hooks. An earlier failure is kept.
func carryOver(rec, failure *job.Record) {
	if rec.Status != job.Failed {
		rec.Status, rec.Reason, rec.Error = job.Failed, "", failure.Error
		rec.Log = append(rec.Log, failure.Log...)
	}
}

// markLost fails the job for a command that ended without a record, so that the failure hooks still run.
func markLost(rec *job.Record, log *logging.Logger, name string, cause error) {
	if cause == nil {
		cause = errors.New("exit status 0")
	}
	err := fmt.Errorf("%s ended without a record: %w", name, cause)
	if rec.Status == job.Failed {
		log.Error(err) // the record keeps the first failure
		return
	}
	record.KeepLog(rec, log)
	record.Fail(rec, log, err)
	rec.Error.Stage, rec.Again = name, ""
}

func conclude(p cli.Process, o Options, log *logging.Logger, rec *job.Record, code int) int {
	if !o.JSON {
		return code
	}
	rec.Manifest, rec.ManifestURL = nil, redact.URL(rec.ManifestURL)
	return max(code, record.Finish(p.Stdout, log, rec))
}

func forward(cause error, children []*child) {
	var signal os.Signal = syscall.SIGTERM
	if interrupt, ok := errors.AsType[cli.Interrupt](cause); ok {
		signal = interrupt.Signal
	}
	for _, c := range children {
		_ = c.cmd.Process.Signal(signal) // it may have ended
	}
}
