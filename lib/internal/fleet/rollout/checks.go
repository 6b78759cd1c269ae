package rollout

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
)

const (
	// assumedInterval is used when the agent gives neither a check's interval nor its runs.
	assumedInterval = 30 * time.Second
	// longestInterval is how long a check may take to run at all.
	longestInterval = 5 * time.Minute
	// defaultLimit is how long a check gets to pass once it has run, if the manifest has no health.
	defaultLimit = 30 * time.Second
)

// Checks follows the checks of the host's instances after a restart.
//
// Consul does not say when a check last ran, and until it runs again it shows the pass of
// the process that was there before. So a check counts as having run when its status
// changes, when the agent's log says so, or when its interval and its timeout have gone by.
type Checks struct {
	service *service
	limit   time.Duration
	start   time.Time
	stop    context.CancelFunc
	first   map[string]string // the status that each check had when it was first seen

	mu        sync.Mutex
	ran       map[string]time.Time // when each check was first known to have run
	failed    map[string]bool      // the agent's log says that its last run did not pass
	following bool                 // the agent's log is being read
}

// WatchChecks must be called once the service has been restarted. It returns nil unless the host has a slot.
func (p *Participant) WatchChecks(ctx context.Context) *Checks {
	if p.slot == nil {
		return nil
	}
	return p.watchChecks(ctx)
}

func (p *Participant) watchChecks(ctx context.Context) *Checks {
	w := &Checks{
		service: p.service, limit: defaultLimit, start: time.Now(),
		first: map[string]string{}, ran: map[string]time.Time{}, failed: map[string]bool{},
	}
	if h := p.Record.Manifest.Health; h != nil {
		w.limit = time.Duration(h.Timeout)
	}
	ctx, w.stop = context.WithCancel(ctx)
	go w.follow(ctx)
	return w
}

// Close ends the watch.
func (w *Checks) Close() {
	if w != nil {
		w.stop()
	}
}

func (w *Checks) follow(ctx context.Context) {
	defer w.setFollowing(false)
	w.service.cluster.FollowChecks(ctx, func() { w.setFollowing(true) }, func(id string, passed bool) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.noteRun(id)
		w.failed[id] = !passed
	})
}

func (w *Checks) setFollowing(following bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.following = following
}

func (w *Checks) noteRun(id string) {
	if w.ran[id].IsZero() {
		w.ran[id] = time.Now()
	}
}

// judge returns when the check is first known to have run, or zero, and whether it passes now.
func (w *Checks) judge(c fleet.Check) (ran time.Time, passed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, seen := w.first[c.ID]; !seen {
		w.first[c.ID] = c.Status
	}
	interval := c.Interval
	if interval <= 0 && !w.following {
		interval = assumedInterval
	}
	due := interval > 0 && time.Since(w.start) > interval+max(c.Timeout, time.Second)
	if due || c.Kind == fleet.Alias || c.Status != w.first[c.ID] {
		w.noteRun(c.ID)
	}
	ran = w.ran[c.ID]
	return ran, !ran.IsZero() && c.Status == fleet.Passing && (!w.following || !w.failed[c.ID])
}

// Await returns once every check has run again and passes. If the agent
// cannot be asked it only warns, since that is no verdict on the release.
func (w *Checks) Await(ctx context.Context) error {
	if w == nil {
		return nil
	}
	w.service.log.Infof("waiting for the Consul checks to pass again")
	return w.await(ctx, w.limit)
}

// await gives each check limit to pass, counted from its first run.
func (w *Checks) await(ctx context.Context, limit time.Duration) error {
	begun := time.Now()
	for wait := 20 * time.Millisecond; ; wait = min(2*wait, 200*time.Millisecond) {
		registered, checks, err := w.read(ctx, max(limit, brief))
		if err != nil && ctx.Err() == nil {
			w.service.log.Warn(err)
			return nil
		}
		overdue := time.Since(begun) > limit
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !registered && overdue: // until then, a service that registers itself may yet do so
			return fmt.Errorf("this host is no longer an instance of %s", w.service.population)
		}
		passed, err := w.allPass(checks, limit, overdue)
		if err != nil || passed && registered {
			return err
		}
		if err := pause.For(ctx, wait); err != nil {
			return err
		}
	}
}

func (w *Checks) read(ctx context.Context, patience time.Duration) (registered bool, all []fleet.Check, err error) {
	err = board.Persist(ctx, patience, func() (err error) {
		registered, err = w.service.findInstances(ctx)
		if err == nil {
			all, err = w.service.checks(ctx)
		}
		return err
	})
	return registered, all, err
}

// allPass returns an error for a check whose time is up.
func (w *Checks) allPass(checks []fleet.Check, limit time.Duration, overdue bool) (bool, error) {
	all := true
	for _, c := range checks {
		switch ran, passed := w.judge(c); {
		case passed || c.Kind == fleet.Maintenance:
		case ran.IsZero() && time.Since(w.start) > longestInterval:
			return false, fmt.Errorf("the Consul check %s has not run within %s", c.ID, longestInterval)
		case !ran.IsZero() && time.Since(ran) > limit && overdue:
			err := fmt.Errorf("the Consul check %s has not passed within %s", c.ID, limit)
			return false, hint.With(err, "health.timeout sets how long it may take")
		default:
			all = false
		}
	}
	return all, nil
}
