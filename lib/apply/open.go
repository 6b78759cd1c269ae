package apply

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/internal/archive"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/host/dest"
	"github.com/stretcher/stretcher/lib/internal/host/dirs"
	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/job"
)

// newDeploy wires up the parts of a deploy. The error is that of a host without
// a state directory. The deploy can then still report it, and run the failure hooks.
func newDeploy(p cli.Process, o Options, log *logging.Logger, rec *job.Record) (*deploy, error) {
	path, err := dirs.State(o.StateDir, p.Getenv)
	dir := state.Dir{Path: path, Log: log, NoFsync: o.NoFsync}
	d := &deploy{
		log: log, rec: rec, intent: intentOf(rec, o), grace: time.Duration(o.GracePeriod), started: time.Now(),
		locks:   &locks{dir: dir, log: log, timeout: time.Duration(o.LockTimeout)},
		hooks:   newHooks(p, o, log, rec, path),
		changes: changeList{log, strings.Count(o.RsyncVerbose, "v")},
	}
	d.memory = &memory{dir: dir, log: log, rec: rec, intent: d.intent}
	d.fleet = newFleetLink(d, time.Duration(o.SessionTTL))
	return d, err
}

// validate checks the manifest of a pending job. One that is not valid is dropped, so that it runs no hooks.
func validate(rec *job.Record) error {
	if rec.Manifest == nil {
		return errors.New("the job record has no manifest")
	}
	err := manifest.Validate(rec.Manifest)
	if err != nil {
		rec.Manifest = nil
	}
	return err
}

func (d *deploy) openDest(p cli.Process, o Options) (err error) {
	if d.rec.Manifest.Src != "" && d.rec.Archive != nil {
		d.memory.cacheDir, err = dirs.Cache(o.CacheDir, p.Getenv)
	}
	if err != nil {
		return err
	}
	limits := archive.Limits{Entries: int64(min(uint64(o.MaxEntries), math.MaxUint32-1)), Bytes: int64(o.MaxUnpacked)}
	host := dest.Host{State: d.memory.dir, CacheDir: d.memory.cacheDir, Limits: limits, NoFsync: o.NoFsync, Log: d.log}
	host.NoOwners, host.IgnoreReceipt = o.NoOwners, d.intent.forced || d.intent.dryRun
	d.dest, err = dest.Open(host, d.rec)
	return err
}
