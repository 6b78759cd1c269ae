package dest

import (
	"context"
	"os"
	"path/filepath"

	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
)

// durable wraps a strategy, which syncs only what it changes itself. A run that was killed, failed in
// its commit or had --no-fsync leaves changes that look finished and are not on disk. The next run
// syncs those before it builds on them.
type durable struct {
	Dest
	host Host
	path string

	synced bool // all changes so far are on disk
}

// begin syncs what earlier runs have left, and marks dest as about to change.
func (d *durable) begin(interrupted bool) error {
	if d.host.NoFsync {
		d.host.State.MarkUnsynced(d.path)
		return nil
	}
	if interrupted || d.host.State.Unsynced(d.path) {
		if err := d.flush(); err != nil {
			return err
		}
	}
	d.host.State.MarkUnsynced(d.path)
	d.synced = true
	return nil
}

func (d *durable) flush() error {
	for _, name := range []string{"releases", "shared"} { // these may lead to other filesystems
		path := filepath.Join(d.path, name)
		if _, err := os.Readlink(path); err != nil {
			continue
		}
		if err := tree.Flush(path); err != nil {
			return err
		}
	}
	return tree.Flush(d.path)
}

func (d *durable) end() {
	if d.synced {
		d.host.State.MarkSynced(d.path)
	}
}

func (d *durable) Stage(ctx context.Context, r Request) error {
	if err := d.begin(r.Resumes); err != nil {
		return err
	}
	return d.Dest.Stage(ctx, r)
}

func (d *durable) Commit() (tree.Report, error) {
	report, err := d.Dest.Commit()
	d.synced = d.synced && err == nil
	d.end()
	return report, err
}

func (d *durable) Finish(succeeded bool) {
	d.Dest.Finish(succeeded)
	d.end()
}

func (d *durable) Restore(ctx context.Context, to state.Deploy) (Restoration, error) {
	d.host.Log.Warn(d.begin(false)) // the earlier release is needed all the more on a failing disk
	restored, err := d.Dest.Restore(ctx, to)
	d.synced = d.synced && err == nil
	d.end()
	return restored, err
}
