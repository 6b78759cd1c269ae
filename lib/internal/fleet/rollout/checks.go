package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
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
	// assumedTimeout is used for a TTL or Docker check, whose runs have no known limit, when the log cannot be read.
	assumedTimeout = 30 * time.Second
	// longestInterval is how long a check may take to run at all.
	longestInterval = 5 * time.Minute
	// aliasPatience is how long an alias waits for the other checks on the node, which may be unrelated to it.
	aliasPatience = time.Minute
	// defaultLimit is how long a check gets to pass once it has run, if the manifest has no health.
	defaultLimit = 30 * time.Second
)

// Checks follows the checks of the host's instances after a restart.
//
// Consul does not say when a check last ran, and until it runs again it shows the pass of
// the process that was there before. So a check counts as having run when its status
// changes, when the agent's log says so, or when a whole run must have begun and ended.
type Checks struct {
	service  *service
	limit    time.Duration
	start    time.Time
	stop     context.CancelFunc
	advisory bool              // outside a rollout, where the checks cannot fail the deploy
	first    map[string]string // the status that each check had when it was first seen

	mu        sync.Mutex
	ran       map[string]time.Time // when each check was first known to have run
	failed    map[string]bool      // the agent's log says that its last run did not pass
	following bool                 // the agent's log is being read
}

// WatchChecks must be called once the service has been restarted. It returns nil if there is nothing to wait for.
func (p *Participant) WatchChecks(ctx context.Context) *Checks {
	switch {
	case p.slot != nil:
		return p.service.watchChecks(ctx)
	case p.reporter == nil || p.reporter.muted || len(p.service.instances) == 0:
		return nil
	case len(p.Record.Manifest.Commands.Post) == 0: // nothing was restarted
		return nil
	}
	w := p.service.watchChecks(ctx)
	w.advisory = true
	return w
}

func (s *service) watchChecks(ctx context.Context) *Checks {
	w := &Checks{
		service: s, limit: defaultLimit, start: time.Now(),
		first: map[string]string{}, ran: map[string]time.Time{}, failed: map[string]bool{},
	}
	if s.health != nil {
		w.limit = time.Duration(s.health.Timeout)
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

// renewal is the time after which the check's status must come from a run that began after the
// restart, or zero if there is no such time. w.mu must be held.
func (w *Checks) renewal(c fleet.Check) time.Duration {
	interval, timeout := c.Interval, c.Timeout
	if !w.following {
		interval, timeout = cmp.Or(interval, assumedInterval), cmp.Or(timeout, assumedTimeout)
	}
	if interval <= 0 || timeout <= 0 {
		return 0
	}
	// The interval starts when a run ends, and one may have been under way at the restart.
	return max(timeout, time.Second) + interval + timeout
}

// progress is what is known of one check since the restart.
type progress struct {
	ran    time.Time // when it was first known to have run, or zero
	passed bool
	due    bool // it has not run, but its status will be new in a known time
}

// judge takes the status that a check had at some time after asked.
func (w *Checks) judge(c fleet.Check, asked time.Time) progress {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, seen := w.first[c.ID]; !seen {
		w.first[c.ID] = c.Status
	}
	renewal := w.renewal(c)
	if renewal > 0 && asked.Sub(w.start) > renewal || c.Kind == fleet.Alias || c.Status != w.first[c.ID] {
		w.noteRun(c.ID)
	}
	ran := w.ran[c.ID]
	return progress{
		ran:    ran,
		passed: !ran.IsZero() && c.Status == fleet.Passing && (!w.following || !w.failed[c.ID]),
		due:    ran.IsZero() && renewal > 0 && c.Interval <= longestInterval,
	}
}

// aliasMayBeOld reports whether the instances have only aliases, and those may still repeat a pass from before the
// restart. The agent does not say which checks an alias repeats, so all that pass on this node have to run again.
func (w *Checks) aliasMayBeOld(r reading) bool {
	has := func(kind fleet.CheckKind) bool {
		return slices.ContainsFunc(r.own, func(c fleet.Check) bool { return c.Kind == kind })
	}
	if !has(fleet.Alias) || has(fleet.Probe) || r.asked.Sub(w.start) > aliasPatience {
		return false
	}
	old := false
	for _, c := range r.all {
		passed := w.judge(c, r.asked).passed
		old = old || c.Kind == fleet.Probe && c.Status == fleet.Passing && !passed
	}
	return old
}

// Await returns once every check has run again and passes. If the agent
// cannot be asked it only warns, since that is no verdict on the release.
func (w *Checks) Await(ctx context.Context) error {
	if w == nil {
		return nil
	}
	if w.advisory {
		w.awaitRuns(ctx)
		return nil
	}
	w.service.log.Infof("waiting for the Consul checks to pass again")
	return w.await(ctx, w.limit)
}

// awaitRuns holds back the host's report until the registry shows what the checks make of the new release.
// Otherwise st-status would take the old process's pass for the new one's. It leaves out the checks
// whose next run is not certain to be seen, such as a TTL, since they would delay every deploy.
func (w *Checks) awaitRuns(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, defaultLimit)
	defer cancel()
	notice := time.AfterFunc(brief, func() { w.service.log.Infof("waiting for the Consul checks to run again") })
	defer notice.Stop()
	for wait := time.Duration(0); pause.For(ctx, wait) == nil; wait = 100 * time.Millisecond {
		r, err := w.read(ctx, 0)
		if err != nil {
			return
		}
		pending := func(c fleet.Check) bool {
			return c.Kind == fleet.Probe && w.judge(c, r.asked).ran.IsZero() && w.isSeenSoon(c)
		}
		if !slices.ContainsFunc(r.own, pending) {
			w.service.awaitRegistry(ctx)
			return
		}
	}
}

func (w *Checks) isSeenSoon(c fleet.Check) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	logged := w.following || time.Since(w.start) < time.Second // the log may be yet to begin
	return c.Timeout > 0 && c.Interval < defaultLimit && (logged || c.Interval > 0)
}

// await gives each check limit to pass, counted from its first run.
func (w *Checks) await(ctx context.Context, limit time.Duration) error {
	begun := time.Now()
	for wait := 20 * time.Millisecond; ; wait = min(2*wait, 200*time.Millisecond) {
		r, err := w.read(ctx, max(limit, brief))
		if err != nil && ctx.Err() == nil {
			w.service.log.Warn(err)
			return nil
		}
		overdue := time.Since(begun) > limit
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !r.registered && overdue: // until then, a service that registers itself may yet do so
			return fmt.Errorf("this host is no longer an instance of %s", w.service.population)
		}
		passed, err := w.allPass(r, limit, overdue)
		if err != nil || passed && r.registered && !w.aliasMayBeOld(r) {
			return err
		}
		if err := pause.For(ctx, wait); err != nil {
			return err
		}
	}
}

// reading is what the agent said at one time.
type reading struct {
	asked      time.Time
	registered bool          // the host has an instance
	own, all   []fleet.Check // the checks of its instances, and of the whole node
}

func (w *Checks) read(ctx context.Context, patience time.Duration) (r reading, err error) {
	err = board.Persist(ctx, patience, func() (err error) {
		r.asked = time.Now()
		r.registered, err = w.service.findInstances(ctx)
		if err == nil {
			r.all, err = w.service.cluster.LocalChecks(ctx)
		}
		return err
	})
	r.own = w.service.own(slices.Clone(r.all))
	return r, err
}

// allPass returns an error for a check whose time is up.
func (w *Checks) allPass(r reading, limit time.Duration, overdue bool) (bool, error) {
	all := true
	for _, c := range r.own {
		switch p := w.judge(c, r.asked); {
		case p.passed || c.Kind == fleet.Maintenance:
		case p.ran.IsZero() && !p.due && time.Since(w.start) > longestInterval:
			return false, fmt.Errorf("the Consul check %s has not run within %s", c.ID, longestInterval)
		case !p.ran.IsZero() && time.Since(p.ran) > limit && overdue:
			err := fmt.Errorf("the Consul check %s has not passed within %s", c.ID, limit)
			return false, hint.With(err, "health.timeout sets how long it may take")
		default:
			all = false
		}
	}
	return all, nil
}
