package apply

import (
	"context"
	"fmt"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/host/hook"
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
func finishDespite(
	signalled context.Context, grace time.Duration, log *logging.Logger,
) (context.Context, context.CancelFunc) {
	stop := context.AfterFunc(signalled, func() {
		log.Warnf("%v: finishing this deploy first, within %s", context.Cause(signalled), grace)
	})
	ctx, cancel := outlast(signalled, grace)
	return ctx, func() {
		stop()
		cancel()
	}
}

// sharedSignal reports whether a hook was ended by a signal that this process got too,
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
