// Package verify is st-verify: it gets a job's archive into the cache and checks
// it against the manifest's checksum.
package verify

import (
	"context"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/progress"
	"github.com/stretcher/stretcher/lib/internal/command/record"
	"github.com/stretcher/stretcher/lib/internal/store"
	"github.com/stretcher/stretcher/lib/job"
)

// Options are the flags of st-verify.
type Options struct {
	cli.CommonFlags
	cli.DirFlags
	cli.SourceFlags
	cli.VerifyFlags
}

// Run reads a job record or a bare manifest, prints the record with its verified
// archive, and returns the exit code.
func Run(ctx context.Context, p cli.Process, options Options) int {
	bar := progress.New(p.Stderr, options.LogFormat, "downloading")
	if bar != nil {
		p.Stderr = bar
	}
	log := logging.New(p.Stderr, "st-verify", options.LogFormat)
	client, err := store.New(store.Config(options.SourceFlags), log)
	if err != nil {
		log.Error(err)
		return cli.ExitUsage
	}
	v := verifier{process: p, options: options, log: log, client: client, bar: bar}

	rec := record.NewRecord()
	record.KeepLog(rec, log)
	err = v.read(ctx, rec)
	if err == nil && rec.Status == job.Pending {
		rec.Archive, err = v.archive(ctx, rec.Manifest)
		if err == nil {
			err = context.Cause(ctx) // a job that was told to stop must not go on to deploy
		}
	}
	if err != nil {
		record.Fail(rec, log, err)
	}
	return record.Finish(p.Stdout, log, rec)
}

type verifier struct {
	process cli.Process
	options Options
	log     *logging.Logger
	client  *store.Client
	bar     *progress.Bar // or nil
}
