package health_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretcher/stretcher/lib/internal/host/health"
	"github.com/stretcher/stretcher/lib/job"
)

// The clock is synctest's, so the times are exact and nothing sleeps.
func TestAwaitNeedsPassesForTheWholeStablePeriod(t *testing.T) {
	const s = time.Second
	settings := job.Health{Interval: job.Duration(s), Timeout: job.Duration(10 * s), Stable: job.Duration(3 * s)}
	for _, c := range []struct {
		name string
		up   func(at time.Duration) bool
		took time.Duration
		want string
	}{
		{"up at once", func(time.Duration) bool { return true }, 3 * s, "<nil>"},
		{"up just before the timeout", func(at time.Duration) bool { return at >= 9*s }, 12 * s, "<nil>"},
		{"one failure restarts the count", func(at time.Duration) bool { return at != 2*s }, 6 * s, "<nil>"},
		{"never up", func(time.Duration) bool { return false }, 10 * s, "not healthy within 10s: down"},
		{
			"crashes after starting", func(at time.Duration) bool { return at < 2*s }, 10 * s,
			"passed, but did not stay healthy for 3s: down",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				err := health.Await(t.Context(), settings, func(context.Context) error {
					if c.up(time.Since(start)) {
						return nil
					}
					return errors.New("down")
				})
				if took := time.Since(start).Truncate(s); fmt.Sprint(err) != c.want || took != c.took {
					t.Errorf("got %v after %s, want %s after %s", err, took, c.want, c.took)
				}
			})
		})
	}
}

func TestAProbeThatHangsEndsAtTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := job.Health{Interval: job.Duration(time.Second), Timeout: job.Duration(time.Minute)}
		err := health.Await(t.Context(), settings, func(ctx context.Context) error {
			<-ctx.Done()
			return context.Cause(ctx)
		})
		if want := "not healthy within 1m0s: no answer in time"; fmt.Sprint(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	})
}

func TestProbesStartAnIntervalApart(t *testing.T) {
	const s = time.Second
	for _, c := range []struct {
		name            string
		takes           time.Duration
		timeout, stable time.Duration
		answer          error
		want            string
	}{
		{"slow failures, up to the deadline", s, 12 * s, 0, errors.New("down"), "[0s 4s 8s 12s]"},
		{"a last probe at the deadline", 0, 11 * s, 0, errors.New("down"), "[0s 4s 8s 11s]"},
		{"slower than the interval", 5 * s, 16 * s, 0, errors.New("down"), "[0s 5s 10s 15s]"},
		{"passes", s, 12 * s, 5 * s, nil, "[0s 4s 8s]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				settings := job.Health{
					Interval: job.Duration(4 * s), Timeout: job.Duration(c.timeout), Stable: job.Duration(c.stable),
				}
				start := time.Now()
				var starts []time.Duration
				err := health.Await(t.Context(), settings, func(ctx context.Context) error {
					starts = append(starts, time.Since(start))
					if ctx.Err() != nil {
						t.Errorf("the probe at %s has no time to answer", time.Since(start))
					}
					time.Sleep(c.takes)
					return c.answer
				})
				if fmt.Sprint(starts) != c.want || !errors.Is(err, c.answer) {
					t.Errorf("got probes at %v and %v, want %s", starts, err, c.want)
				}
			})
		})
	}
}
