// Package pause sleeps in a way that a context can end.
package pause

import (
	"context"
	"time"
)

// For sleeps for d. If ctx ends first, it returns the cause.
func For(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return context.Cause(ctx)
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
