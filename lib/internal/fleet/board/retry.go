package board

import (
	"context"
	"errors"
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

// untilNoConflict repeats a read and a conditional write while other writers come first.
func untilNoConflict(_ context.Context, try func() error) error {
	for {
		if err := try(); !errors.Is(err, fleet.ErrConflict) {
			return err
		}
	}
}

// ignoreConflict is for a write whose caller reads the board again anyway.
func ignoreConflict(err error) error {
	if errors.Is(err, fleet.ErrConflict) {
		return nil
	}
	return err
}
