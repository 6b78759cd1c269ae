package status

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
)

// wait returns the last summary, and an error if time ran out before the verdict.
func (w *watcher) wait(ctx context.Context, s *summary) (*summary, error) {
	start := time.Now()
	progress, activity, said := start, s.view.Activity(), ""
	for s.State == fleet.Running {
		if line := s.progress(); line != said {
			w.log.Infof("%s", line)
			said = line
		}
		if s.view.Activity() != activity || s.outcome.Decision.Baking {
			progress, activity = time.Now(), s.view.Activity()
		}
		left, err := w.timeLeft(s, start, progress)
		if err != nil {
			return s, s.withRemedy(err)
		}
		s.view.Wait(ctx, min(left, time.Minute))
		_ = pause.For(ctx, time.Duration(len(s.Hosts))*time.Millisecond) // a large fleet changes all the time
		err = board.Persist(ctx, max(left, time.Second), func() error {
			next, err := w.look(ctx)
			s = cmp.Or(next, s)
			return err
		})
		if err != nil {
			return s, err
		}
	}
	if s.State == fleet.Complete && w.Tag == "" {
		_ = w.app.NoteCompletion(ctx, s.view) // the hosts do it too, and this token need not write
	}
	return s, nil
}

// timeLeft counts from the start of the wait, or in a rollout without --timeout, from its last progress.
func (w *watcher) timeLeft(s *summary, start, progress time.Time) (time.Duration, error) {
	limit, since, why := 10*time.Minute, start, "timed out after"
	if w.Timeout != nil {
		limit = time.Duration(*w.Timeout)
	} else if s.Rollout != nil {
		limit, since, why = time.Duration(s.Rollout.Timeout+s.Rollout.Bake), progress, "no progress for"
	}
	switch left := limit - time.Since(since); {
	case limit == 0:
		return time.Hour, nil
	case left <= 0:
		return 0, fmt.Errorf("%s %s: %s", why, limit, s.outstanding())
	default:
		return left, nil
	}
}
