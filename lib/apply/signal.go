package apply

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/internal/host/hook"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/job"
)

// outlast returns a context that ends a grace period after ctx does, or after now if ctx has ended.
func outlast(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		time.AfterFunc(grace, func() {
			cancel(fmt.Errorf("%w, and not done within %s", context.Cause(ctx), grace))
		})
	})
	return longer, func() {
		stop()
		cancel(context.Canceled)
	}
}

// finishDespite returns the context for the part of a deploy that a signal must not cut short.
func (d *deploy) finishDespite(signalled context.Context) (context.Context, context.CancelFunc) {
	stop := context.AfterFunc(signalled, func() {
		d.log.Warnf("%v: finishing this deploy first, within %s", context.Cause(signalled), d.GracePeriod)
	})
	ctx, cancel := outlast(signalled, time.Duration(d.GracePeriod))
	return ctx, func() {
		stop()
		cancel()
	}
}

// sharedSignal reports whether a hook fell to a signal that this process got too,
// as when systemd stops a whole control group. Ours may arrive a moment later.
func sharedSignal(signalled context.Context, err error) bool {
	if !hook.Stopped(err) {
		return false
	}
	select {
	case <-signalled.Done():
		return true
	case <-time.After(250 * time.Millisecond):
		return false
	}
}

// holdsRelease reports whether there are files for post to start, or it needs none.
func (d *deploy) holdsRelease() bool {
	live := d.rec.Manifest.Dest
	if d.rec.Manifest.SyncStrategy == job.Symlink {
		live = d.layout().Current()
	}
	return live == "" || occupied(live)
}

// restart runs post over the old files when a signal has ended a deploy before
// its commit, since pre may have stopped the service.
func (d *deploy) restart(signalled context.Context, hadRelease bool) {
	m, old := d.rec.Manifest, *d.release
	if !hadRelease || !d.holdsRelease() {
		return // post would point the service at nothing, or at what pre has begun to make
	}
	if m.SyncStrategy == job.Symlink {
		old.dir = filepath.Base(tree.Resolve(d.layout().Current()))
	}
	if len(m.Commands.Post) > 0 {
		d.log.Warnf("stopped before the sync; running the post hooks, as pre may have stopped a service")
	}
	ctx, cancel := outlast(signalled, time.Duration(d.GracePeriod))
	defer cancel()
	if err := d.runHooks(ctx, &old, "post", m.Commands.Post); err != nil {
		d.log.Error(err)
	}
}

func occupied(dir string) bool {
	f, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	names, _ := f.Readdirnames(2)
	return slices.ContainsFunc(names, func(name string) bool { return !strings.HasPrefix(name, ".stretcher-") })
}
