package cli

import (
	"errors"
	"time"

	"github.com/stretcher/stretcher/lib/job"
)

// ApplyFlags are the flags that st-apply alone acts on.
type ApplyFlags struct {
	RsyncVerbose string       `default:"-v" placeholder:"-v" help:"-v lists the paths that change, -vv also those that excludes protect; empty lists none."`
	Force        bool         `help:"Deploy even if the event was handled before, or is late, and compare every file by content."`
	LockTimeout  job.Duration `default:"1h" help:"Longest wait for another deploy to the same dest; 0 does not wait."`
	HookTimeout  job.Duration `default:"1h" help:"End a hook that runs for longer, unless the manifest sets commands.timeout; 0 sets no limit."`
	GracePeriod  job.Duration `default:"60s" help:"Time that hooks get to finish the deploy after SIGINT or SIGTERM."`
	MaxEntries   uint         `default:"2000000" help:"Refuse an archive with more entries."`
	MaxUnpacked  Size         `default:"100GiB" help:"Refuse an archive that unpacks to more."`
	DryRun       bool         `help:"List what would change and the commands that would run. Change nothing, run no hook."`
	ExitCode     bool         `help:"With --dry-run, exit 1 if dest differs from the release."`
	MetricsFile  string       `placeholder:"FILE" help:"Write the outcome to this file, for node_exporter's textfile collector."`
	SessionTTL   job.Duration `name:"session-ttl" default:"15s" help:"In a rollout, the fleet takes a silent host for dead after one to two times this."`
	NoFsync      bool         `help:"Do not wait for the disk. Faster, but a power loss can then leave files torn."`
	NoOwners     bool         `help:"Ignore the archive's owners, where they cannot be set. Files lose setuid and setgid."`
}

// Validate is called by kong.
func (f ApplyFlags) Validate() error {
	if f.ExitCode && !f.DryRun {
		return errors.New("--exit-code needs --dry-run")
	}
	if f.SessionTTL < job.Duration(time.Second) {
		return errors.New("--session-ttl must be 1s or more")
	}
	return nil
}
