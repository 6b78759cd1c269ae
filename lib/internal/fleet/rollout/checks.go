package rollout

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/census"
)

// Consul does not say when a check last ran, and until it runs again it shows the
// pass of the process that was there before. A check counts as having run when its
// status changes, when the agent's log says so, or when its interval has gone by.

const (
	// assumedInterval stands in where neither the interval nor the log is to be had.
	assumedInterval = 30 * time.Second
	// longestInterval is how long a check may take to run at all.
	longestInterval = 5 * time.Minute
)

// checkRan matches what the agent logs of each run, whether or not a threshold keeps the status as it was.
var checkRan = regexp.MustCompile(`Check (?:status updated|is now|socket connection failed|missed TTL|failed but|passed but)[^:]*: check="?([^"]+?)"?(?: \w+=|$)`)

// Watch follows the host's Consul checks from a restart on.
type Watch struct {
	*Member
	start time.Time
	stop  context.CancelFunc

	mu      sync.Mutex
	ran     map[string]time.Time
	failed  map[string]bool // by the log, its last run was no pass
	logging bool            // the agent's log is being read
}

// Watch must be called once the service has been restarted. It returns nil outside a rollout.
func (m *Member) Watch(ctx context.Context) *Watch {
	if m.rule == nil {
		return nil
	}
	w := &Watch{Member: m, start: time.Now(), ran: map[string]time.Time{}, failed: map[string]bool{}}
	ctx, w.stop = context.WithCancel(ctx)
	go w.readLog(ctx)
	return w
}

// Close ends the watch.
func (w *Watch) Close() {
	if w != nil {
		w.stop()
	}
}

func (w *Watch) readLog(ctx context.Context) {
	lines, err := w.app.Consul.Agent().Monitor("debug", ctx.Done(), new(api.QueryOptions).WithContext(ctx))
	if err != nil {
		return
	}
	for line := range lines { // empty from the end of the stream until ctx ends
		w.mu.Lock()
		w.logging = line != ""
		if match := checkRan.FindStringSubmatch(strings.TrimSpace(line)); match != nil {
			w.noteRun(match[1])
			w.failed[match[1]] = !strings.Contains(line, "status=passing")
		}
		w.mu.Unlock()
		if line == "" {
			<-ctx.Done()
		}
	}
}

func (w *Watch) noteRun(id string) {
	if w.ran[id].IsZero() {
		w.ran[id] = time.Now()
	}
}

// judge returns when the check is first known to have run, or zero, and whether it has passed since.
func (w *Watch) judge(c check, first map[string]string) (ran time.Time, passed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, seen := first[c.CheckID]; !seen {
		first[c.CheckID] = c.Status
	}
	interval, _ := time.ParseDuration(c.Interval)
	timeout, _ := time.ParseDuration(c.Timeout)
	if interval <= 0 && !w.logging {
		interval = assumedInterval
	}
	if c.Type == "alias" || c.Status != first[c.CheckID] || interval > 0 && time.Since(w.start) > interval+max(timeout, time.Second) {
		w.noteRun(c.CheckID)
	}
	ran = w.ran[c.CheckID]
	return ran, !ran.IsZero() && c.Status == api.HealthPassing && (!w.logging || !w.failed[c.CheckID])
}

// Await returns once every check of the host's instances has run again and passes.
// If the agent cannot be asked it only warns: that is no verdict on the release.
func (w *Watch) Await(ctx context.Context) error {
	if w == nil {
		return nil
	}
	w.Log.Infof("waiting for the Consul checks to pass again")
	return w.await(ctx, checkLimit(w.Record.Manifest.Health))
}

func (w *Watch) await(ctx context.Context, limit time.Duration) error {
	first, begun := map[string]string{}, time.Now()
	for wait := 20 * time.Millisecond; ; wait = min(2*wait, 200*time.Millisecond) {
		var checks []check
		var present []string
		if err := fleet.Persist(ctx, max(limit, brief), func() (err error) {
			if present, err = w.localInstances(ctx); err == nil {
				w.instances = slices.Compact(slices.Sorted(slices.Values(append(present, w.instances...))))
				checks, err = w.localChecks(ctx)
			}
			return err
		}); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			w.Log.Warn(err)
			return nil
		}

		pending := len(present) == 0 // a service that registers itself may not have done so yet
		if pending && time.Since(begun) > limit {
			return fmt.Errorf("this host is no longer an instance of %s", w.population)
		}
		for _, c := range checks {
			switch ran, passed := w.judge(c, first); {
			case census.IsMaintenance(c.CheckID), passed:
			case ran.IsZero() && time.Since(w.start) > longestInterval:
				return fmt.Errorf("the Consul check %s has not run within %s", c.CheckID, longestInterval)
			case !ran.IsZero() && time.Since(ran) > limit && time.Since(begun) > limit:
				return hint.With(fmt.Errorf("the Consul check %s has not passed within %s", c.CheckID, limit), "health.timeout sets how long it may take")
			default:
				pending = true
			}
		}
		if !pending {
			return nil
		}
		if err := pause.For(ctx, wait); err != nil {
			return err
		}
	}
}
