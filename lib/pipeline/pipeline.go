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

// Options are the flags of stretcher: those of its stages, and one of its own.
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
	code := run(ctx, p, o, logging.New(p.Stderr, "stretcher", o.LogFormat))
	// A run that a hook starts inherits the index, but is no handler.
	if index := p.Getenv("CONSUL_INDEX"); index != "" && index != p.Getenv(record.OuterIndex) {
		return cli.ExitOK // consul watch ends for good when its handler fails
	}
	return code
}

func run(ctx context.Context, p cli.Process, o Options, log *logging.Logger) int {
	// All start at once, so that each is ready by the time its record comes.
	stages, err := start(p, o)
	if err != nil {
		rec := record.NewRecord()
		record.Fail(rec, log, err)
		return conclude(p, o, log, rec, cli.ExitFailed)
	}
	defer context.AfterFunc(ctx, func() { forward(context.Cause(ctx), stages) })()

	rec, code := record.NewRecord(), 0
	for i, s := range stages {
		if i > 0 {
			s.feed(rec)
		}
		output, err := s.wait()
		if code = s.cmd.ProcessState.ExitCode(); i == 0 && code == cli.ExitUsage {
			abandon(stages[1:])
			return code
		}
		switch next, bad := record.Decode(output); {
		case bad != nil:
			markLost(rec, log, s.name, err)
			code = cli.ExitFailed
		case i > 0 && unread(next, s.name):
			carryOver(rec, next)
		default:
			rec = next
		}
	}
	if code != cli.ExitOK {
		code = cli.ExitFailed
	}
	return conclude(p, o, log, rec, code)
}

// unread reports whether a stage failed before it had read the job, as one does
// that gets a signal while it waits its turn.
func unread(out *job.Record, name string) bool {
	return out.Status == job.Failed && out.Event == nil && out.Release == "" && out.Error != nil && out.Error.Stage == name
}

// carryOver fails the job that a stage never read, which keeps its failure hooks and any earlier failure.
func carryOver(rec, failure *job.Record) {
	if rec.Status != job.Failed {
		rec.Status, rec.Reason, rec.Error = job.Failed, "", failure.Error
		rec.Log = append(rec.Log, failure.Log...)
	}
}

// markLost stands in for a stage that ended without a record, so that the failure hooks still run.
func markLost(rec *job.Record, log *logging.Logger, name string, cause error) {
	if cause == nil {
		cause = errors.New("exit status 0")
	}
	err := fmt.Errorf("%s ended without a record: %w", name, cause)
	if rec.Status == job.Failed {
		log.Error(err) // the first failure stays the record's
		return
	}
	record.KeepLog(rec, log)
	record.Fail(rec, log, err)
	rec.Error.Stage = name
}

func conclude(p cli.Process, o Options, log *logging.Logger, rec *job.Record, code int) int {
	if !o.JSON {
		return code
	}
	rec.Manifest, rec.ManifestURL = nil, redact.URL(rec.ManifestURL)
	return max(code, record.Finish(p.Stdout, log, rec))
}

func forward(cause error, stages []*child) {
	var signal os.Signal = syscall.SIGTERM
	if interrupt, ok := errors.AsType[cli.Interrupt](cause); ok {
		signal = interrupt.Signal
	}
	for _, s := range stages {
		_ = s.cmd.Process.Signal(signal) // it may have ended
	}
}
