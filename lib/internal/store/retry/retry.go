// Package retry repeats a request to a store that failed with a transient error.
package retry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/store/backend"
)

const (
	defaultRetries = 3
	firstBackoff   = time.Second
	maxBackoff     = 30 * time.Second
	// maxRetryAfter keeps one reply from holding up a host's deploys for a day.
	maxRetryAfter = 5 * time.Minute
)

// Policy says which errors are retried, how often, and after what wait.
type Policy struct {
	retries  uint
	notFound bool           // whether ErrNotFound is retried
	fixed    *time.Duration // nil backs off
	log      *logging.Logger
}

// New returns a policy. With a number of retries given, a missing object is retried too.
// A nil wait means exponential back-off with jitter.
func New(retries *uint, wait *time.Duration, log *logging.Logger) Policy {
	policy := Policy{retries: defaultRetries, fixed: wait, log: log}
	if retries != nil {
		policy.retries, policy.notFound = *retries, true
	}
	return policy
}

// wait returns the pause after a number of earlier retries, and whether err deserves another.
func (p Policy) wait(retried uint, err error) (time.Duration, bool) {
	t, ok := errors.AsType[backend.Transient](err)
	ok = ok || p.notFound && errors.Is(err, backend.ErrNotFound)
	if !ok || retried >= p.retries {
		return 0, false
	}
	asked := min(t.After, maxRetryAfter)
	if p.fixed != nil {
		return max(*p.fixed, asked), true
	}
	// A whole fleet fails at the same moment, and must not come back at the same moment.
	half := min(firstBackoff<<min(retried, 16), maxBackoff) / 2
	return max(half, asked) + rand.N(half), true
}

// Do calls try until it succeeds or the policy gives up. describe words a failure for the log.
func (p Policy) Do(ctx context.Context, describe func(error) error, try func() error) error {
	for retried := uint(0); ; retried++ {
		err := try()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		wait, again := p.wait(retried, err)
		if !again {
			if retried > 0 {
				err = fmt.Errorf("%w (tried %d times)", err, retried+1)
			}
			return err
		}
		p.log.Warnf("%v; retry %d of %d in %.1fs", describe(err), retried+1, p.retries, wait.Seconds())
		if err := pause.For(ctx, wait); err != nil {
			return err
		}
	}
}
