// Package health decides whether a service has come up, and stays up.
package health

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/job"
)

// Probe checks the service once, and returns an error if it is not healthy.
type Probe func(context.Context) error

var errNoAnswer = errors.New("no answer in time")

// Await probes until the service has passed without a failure for h.Stable. The first of those passes
// must come within h.Timeout; a failure before then restarts the count.
func Await(ctx context.Context, h job.Health, probe Probe) error {
	timeout, stable := time.Duration(h.Timeout), time.Duration(h.Stable)
	deadline := time.Now().Add(timeout)
	var since time.Time // the time of the first pass since the last failure
	var last error
	relapsed := false
	for {
		limit := time.Until(deadline)
		if !since.IsZero() {
			limit = timeout
		}
		attempt, cancel := context.WithTimeoutCause(ctx, limit, errNoAnswer)
		err := probe(attempt)
		cancel()
		switch now := time.Now(); {
		case err == nil && since.IsZero():
			since = now
		case err != nil:
			relapsed, since = relapsed || !since.IsZero(), time.Time{}
			if last == nil || !errors.Is(err, errNoAnswer) { // prefer a real error to a probe cut short
				last = err
			}
		}

		wait := time.Duration(h.Interval)
		switch {
		case err == nil && time.Since(since) >= stable:
			return nil
		case err == nil:
			wait = min(wait, stable-time.Since(since))
		case time.Until(deadline) <= 0 && relapsed:
			return fmt.Errorf("passed, but did not stay healthy for %s: %w", stable, last)
		case time.Until(deadline) <= 0:
			return fmt.Errorf("not healthy within %s: %w", timeout, last)
		default: // leave the last probe some time
			wait = min(wait, max(time.Until(deadline)/2, 10*time.Millisecond))
		}
		if err := pause.For(ctx, wait); err != nil {
			return err
		}
	}
}

// hangLimit bounds one request. A service that is starting may accept a connection and never answer.
const hangLimit = 10 * time.Second

// HTTP passes on a 2xx status, after redirects. It uses no proxy, and a new
// connection each time: an old one may still be served by the old process.
func HTTP(address string) Probe {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeoutCause(ctx, hangLimit, errNoAnswer)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if failure, ok := errors.AsType[*url.Error](err); ok {
			err = failure.Err
			if ctx.Err() != nil {
				err = context.Cause(ctx)
			}
		}
		if err == nil {
			_ = response.Body.Close()
			if response.StatusCode/100 == 2 {
				return nil
			}
			err = errors.New(response.Status)
		}
		return fmt.Errorf("GET %s: %w", address, err)
	}
}
