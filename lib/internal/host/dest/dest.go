// Package dest puts a release in its place on a host. Every sync strategy
// implements Dest, so no caller needs to know which one a manifest names:
//
//	Open → Stage → Recheck → Commit → Finish → (Restore) → Close
package dest

import (
	"context"
	"errors"
	"fmt"

	"github.com/stretcher/stretcher/lib/internal/archive"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/job"
)

// Dest is one deploy of one release to one directory. From Stage on, the caller holds that directory's lock.
type Dest interface {
	// Stage does all that can be done without changing what is live.
	Stage(context.Context, Request) error
	// Recheck catches up with what has happened on the host since Stage, before or after the pre hooks.
	Recheck(ctx context.Context, afterPre bool) error
	// Commit makes the release live.
	Commit() (tree.Report, error)
	// Finish removes what is no longer needed, whatever has become of the deploy.
	Finish(succeeded bool)
	// Restore makes an earlier deploy live again, after Commit has been tried.
	Restore(context.Context, state.Deploy) (Restoration, error)
	// Plan says what Commit would change. It takes the place of all the above, and writes nothing.
	Plan(context.Context, Request) (tree.Report, error)
	// Compare says how what is live differs from the release. It may come before Stage.
	Compare(context.Context, Request) (tree.Report, error)
	// Preview says how the staged release differs from what is live. It leaves both as they are.
	Preview(context.Context) (tree.Report, error)
	// Unpacked returns a directory with the release's files, between Stage and Commit. Where the strategy
	// stages only what differs, that is a copy, which Finish removes.
	Unpacked(context.Context) (string, error)
	Close()

	// HasFiles reports whether the release's own place has files for a service to run.
	// The function Empty asks about the host, where an earlier release may have another dest.
	HasFiles() bool
	// Staged and Live return the directories of this release and of the live one.
	Staged() Dir
	Live() Dir
	// Protects returns the exclude patterns under which the staged release changes dest.
	Protects() []string
}

// Request is what a deploy has learned from the host's history, once it has the lock.
type Request struct {
	// Spare are deploys whose excludes must hold too. In a rollback they are the
	// newer ones, since what they protected may be data by now.
	Spare []state.Deploy
	// Resumes says that the last run here was of this release, and was interrupted.
	Resumes bool
	// Reuse names a directory in which the release has been live before, to take in place of a new one.
	Reuse string
}

// Dir is a release's own directory. It is zero with a strategy that gives releases none.
type Dir struct {
	Name string // as the history stores it
	Path string
	Link string // the symlink that says which directory is live
}

// Restoration says how far Restore has come.
type Restoration struct {
	Begun  bool // dest has begun to change, and may hold files of both releases
	Dir    Dir
	Report tree.Report
}

// Host is what a Dest needs to know about the machine.
type Host struct {
	State    state.Dir
	CacheDir string
	Limits   archive.Limits
	NoFsync  bool
	Log      *logging.Logger

	NoOwners      bool // leave owners as the filesystem sets them
	IgnoreReceipt bool // compare every file by content
}

// Open returns the Dest of a job whose manifest is valid. It opens the archive at
// once, since the cache may drop that while the deploy waits for its turn.
func Open(host Host, rec *job.Record) (Dest, error) {
	m := rec.Manifest
	if m.Src == "" {
		return commandsOnly{}, nil
	}
	if rec.Archive == nil {
		return nil, hint.With(errors.New("the job record has no archive"), "pipe it through st-verify first")
	}
	files, err := host.openArchive(m, rec.Archive.Path)
	if err != nil {
		return nil, hint.With(fmt.Errorf("read the archive: %w", err), "run st-verify again")
	}
	host.State.FollowMove(tree.Resolve(m.Dest)) // before the history is read
	if m.SyncStrategy == job.Symlink {
		return &durable{Dest: newSymlink(host, files, rec), host: host, path: m.Dest}, nil
	}
	return &durable{Dest: &inPlace{Host: host, archiveFile: files, manifest: m}, host: host, path: m.Dest}, nil
}
