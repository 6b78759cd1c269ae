// Package health decides whether a service has come up, and stays up.
package health

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/job"
)

// Probe checks the service once, and returns an error if it is not healthy.
type Probe func(context.Context) error

var errNoAnswer = errors.New("no answer in time")

// Await probes until the service has passed without a failure for h.Stable. The first of those passes
// must come from a probe that is due within h.Timeout; a failure before then restarts the count.
// Probes start h.Interval apart. One that takes longer than that is followed by the next at once.
// Only the last can come sooner, at the deadline, so that a service has all of h.Timeout to come up.
func Await(ctx context.Context, h job.Health, probe Probe) error {
	interval, timeout, stable := time.Duration(h.Interval), time.Duration(h.Timeout), time.Duration(h.Stable)
	due := time.Now()
	deadline := due.Add(timeout)
	var since time.Time // the time of the first pass since the last failure
	var last error
	relapsed := false
	for {
		limit := timeout
		if since.IsZero() { // a probe that is due at the deadline still needs time to answer
			limit = max(time.Until(deadline), min(interval, timeout))
		}
		attempt, cancel := context.WithTimeoutCause(ctx, limit, errNoAnswer)
		err := probe(attempt)
		cancel()
		now := time.Now()
		switch {
		case err == nil && since.IsZero():
			since = now
		case err != nil:
			relapsed, since = relapsed || !since.IsZero(), time.Time{}
			if last == nil || !errors.Is(err, errNoAnswer) { // prefer a real error to a probe cut short
				last = err
			}
		}

		due = due.Add(interval)
		if due.Before(now) {
			due = now
		}
		if err != nil && due.After(deadline) && interval <= timeout {
			due = deadline
		}
		expired := err != nil && (due.After(deadline) || !now.Before(deadline))
		switch {
		case err == nil && now.Sub(since) >= stable:
			return nil
		case expired && relapsed:
			return fmt.Errorf("passed, but did not stay healthy for %s: %w", stable, last)
		case expired:
			return fmt.Errorf("not healthy within %s: %w", timeout, last)
		}
		if err := pause.For(ctx, due.Sub(now)); err != nil {
			return err
		}
	}
}
