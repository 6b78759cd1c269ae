package board

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/fleet"
)

// Persist repeats try until it succeeds, is denied, or has failed for as long as patience.
func Persist(ctx context.Context, patience time.Duration, try func() error) error {
	start := time.Now()
	for wait := 50 * time.Millisecond; ; wait = min(2*wait, 2*time.Second) {
		err := try()
		if err == nil || errors.Is(err, fleet.ErrDenied) || time.Since(start) >= patience {
			return err
		}
		if stopped := pause.For(ctx, wait); stopped != nil {
			return stopped
		}
	}
}

// maxAttempts is far more than writers that merely race need, with the pauses between their attempts.
const maxAttempts = 20

// untilNoConflict repeats a read and a conditional write while other writers come first.
func untilNoConflict(ctx context.Context, try func() error) error {
	for attempt := 1; ; attempt++ {
		err := try()
		if !errors.Is(err, fleet.ErrConflict) {
			return err
		}
		if attempt == maxAttempts {
			return fmt.Errorf("%w, %d times in a row", err, attempt)
		}
		if err := pause.For(ctx, Jitter(time.Duration(attempt)*20*time.Millisecond)); err != nil {
			return err
		}
	}
}

// Jitter returns a random time below limit. The clock seeds it, so a simulation repeats exactly.
func Jitter(limit time.Duration) time.Duration {
	random := rand.New(rand.NewPCG(uint64(time.Now().UnixNano()), 0))
	return time.Duration(random.Int64N(int64(limit)))
}

// ignoreConflict is for a write whose caller reads the board again anyway.
func ignoreConflict(err error) error {
	if errors.Is(err, fleet.ErrConflict) {
		return nil
	}
	return err
}
