package pause

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestSleepsUntilTheTimeIsUpOrTheContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Hour, io.EOF)
		defer cancel()
		if err := For(ctx, time.Minute); err != nil || time.Since(start) != time.Minute {
			t.Errorf("a short pause: %v after %v", err, time.Since(start))
		}
		if err := For(ctx, 2*time.Hour); err != io.EOF || time.Since(start) != time.Hour {
			t.Errorf("a long pause: %v after %v", err, time.Since(start))
		}
		if err := For(ctx, 0); err != io.EOF {
			t.Errorf("no pause, after the context ended: %v", err)
		}
	})
}
