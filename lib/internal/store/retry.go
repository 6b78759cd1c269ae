package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
)

const (
	defaultRetries = 3
	firstBackoff   = time.Second
	maxBackoff     = 30 * time.Second
	// maxRetryAfter keeps one reply from holding up a host's deploys for a day.
	maxRetryAfter = 5 * time.Minute
)

type retryPolicy struct {
	retries  uint
	notFound bool           // whether ErrNotFound is retried
	fixed    *time.Duration // nil backs off
}

func newRetryPolicy(flags cli.SourceFlags) retryPolicy {
	policy := retryPolicy{retries: defaultRetries, fixed: (*time.Duration)(flags.RetryWait)}
	if flags.Retry != nil {
		policy.retries, policy.notFound = *flags.Retry, true
	}
	return policy
}

// wait returns the pause after a number of earlier retries, and whether err deserves another.
func (p retryPolicy) wait(retried uint, err error) (time.Duration, bool) {
	t, ok := errors.AsType[transient](err)
	ok = ok || p.notFound && errors.Is(err, ErrNotFound)
	if !ok || retried >= p.retries {
		return 0, false
	}
	asked := min(t.after, maxRetryAfter)
	if p.fixed != nil {
		return max(*p.fixed, asked), true
	}
	// A whole fleet fails at the same moment, and must not come back at the same moment.
	half := min(firstBackoff<<min(retried, 16), maxBackoff) / 2
	return max(half, asked) + rand.N(half), true
}

// withRetries is retrying with the URL named in the error.
func (c *Client) withRetries(ctx context.Context, url string, try func() error) error {
	if err := c.retrying(ctx, url, try); err != nil {
		return failure(url, err)
	}
	return nil
}

// retrying is persist for a download.
func (c *Client) retrying(ctx context.Context, url string, try func() error) error {
	return c.persist(ctx, func(err error) error { return failure(url, err) }, try)
}

// persist calls try until it succeeds or the policy gives up. describe words a failure for the log.
func (c *Client) persist(ctx context.Context, describe func(error) error, try func() error) error {
	for retried := uint(0); ; retried++ {
		err := try()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		wait, again := c.retry.wait(retried, err)
		if !again {
			if retried > 0 {
				err = fmt.Errorf("%w (tried %d times)", err, retried+1)
			}
			return err
		}
		c.log.Warnf("%v; retry %d of %d in %.1fs", describe(err), retried+1, c.retry.retries, wait.Seconds())
		if err := pause.For(ctx, wait); err != nil {
			return err
		}
	}
}

func failure(url string, err error) error {
	return fmt.Errorf("download %s: %w", redact.URL(url), err)
}
