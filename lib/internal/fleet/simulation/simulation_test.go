package simulation

import (
	"cmp"
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet/fleettest"
	"github.com/stretcher/stretcher/lib/job"
)

var (
	seeds   = flag.Uint64("seeds", 200, "how many seeds to run")
	oneSeed = flag.Uint64("seed", 0, "run only this seed")
)

func TestTheLimitsHoldUnderFaults(t *testing.T) {
	first, last := uint64(1), *seeds
	if testing.Short() {
		last = 3
	}
	if *oneSeed != 0 {
		first, last = *oneSeed, *oneSeed
	}
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			if s := simulate(t, seed); s.violation != "" {
				t.Errorf("seed %d: %s\n%s", seed, s.violation, s.trace())
			}
		})
	}
}

func TestASeedRepeatsExactly(t *testing.T) {
	for seed := range uint64(2) {
		if first, second := simulate(t, seed).trace(), simulate(t, seed).trace(); first != second {
			t.Errorf("seed %d has two traces:\n%s\n\n%s", seed, first, second)
		}
	}
}

func simulate(t *testing.T, seed uint64) (s *simulation) {
	synctest.Test(t, func(t *testing.T) {
		s = newSimulation(t, seed)
		s.deployEverywhere("on a new fleet")
		s.injectFaults()
		s.heal()
		s.checkAllEnded()
		s.restartUnheardWatches()
		s.deployEverywhere("after the faults")
		s.shutDown()
	})
	return s
}

const (
	service  = "web"
	leaseTTL = 10 * time.Second
)

// simulation is one run. Only the test's own goroutine draws from random. All others take their
// times from vary, so no two act at the same instant, and the scheduler has nothing to decide.
type simulation struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	start  time.Time
	world  *fleettest.World

	rule         *job.Rollout
	pre          []preHook
	longestHook  time.Duration
	autoRollback bool
	byEvent      bool
	once         bool // the first pre hook is a once hook
	steered      bool // the operators also pause, hold, restart and freeze

	mu        sync.Mutex // guards all below, and the apps and hosts
	apps      []*app     // the first is the service itself; a second one restarts it too
	hosts     []*host
	outage    time.Time // until when Consul's servers do not answer
	lines     []line
	violation string
	over      bool
}

// preHook says whether a pre hook stops the service.
type preHook bool

func newSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{t: t, seed: seed, start: time.Now(), world: fleettest.New()}
	s.random = rand.New(rand.NewPCG(seed, 1))
	s.rule = &job.Rollout{
		Service: service, ZoneKey: "zone", Timeout: job.Duration(2 * time.Minute),
		MaxUnavailable: job.Limit{N: choose(s, 1, 1, 2, 3)}, MaxFailures: choose(s, 0, 0, 1, 3),
		Canary: choose(s, 0, 1, 1, 2), Drain: choose(s, nil, nil, new(job.Duration(2*time.Second))),
	}
	if s.rule.Canary > 0 {
		s.rule.Bake = job.Duration(choose(s, 15, 40) * int(time.Second))
	}
	s.steered = choose(s, true, false)
	if s.steered && s.rule.Canary == 1 {
		s.rule.Waves, s.rule.Manual = choose(s, "", job.Waves(fmt.Sprint("1,", secondWave))), choose(s, true, false)
	}
	s.pre = choose(s, nil, []preHook{true}, []preHook{false}, []preHook{false, true})
	s.once = s.steered && choose(s, true, false)
	if s.once {
		s.pre = append([]preHook{false}, s.pre...)
	}
	s.longestHook = choose(s, 500*time.Millisecond, 8*time.Second)
	s.autoRollback, s.byEvent = choose(s, true, false), choose(s, true, false, false)
	for _, name := range choose(s, []string{service}, []string{service}, []string{service, "assets"}) {
		s.apps = append(s.apps, &app{name: name, releases: map[string]*release{}})
	}
	for _, zone := range choose(s, "aa", "aab", "aabb", "aaabb", "aabbcc") {
		s.addHost(string(zone), true)
	}
	s.step("setup", fmt.Sprintf("max_unavailable %d, max_failures %d, canary %d, bake %s, drain %v, pre stops %v, "+
		"automatic rollback %t, by event %t, waves %q, manual %t, once %t",
		s.rule.MaxUnavailable.N, s.rule.MaxFailures, s.rule.Canary, s.rule.Bake,
		s.rule.Drain, s.pre, s.autoRollback, s.byEvent, s.rule.Waves, s.rule.Manual,
		s.once), nil)
	return s
}

func choose[T any](s *simulation, options ...T) T { return options[s.random.IntN(len(options))] }

// vary returns a time between least and most that depends only on the seed, the clock and a name.
func (s *simulation) vary(name string, least, most time.Duration) time.Duration {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name))
	random := rand.NewPCG(hash.Sum64()+s.seed, uint64(time.Since(s.start)))
	return least + time.Duration(random.Uint64()%uint64(most-least))
}

func (s *simulation) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// is evaluates a condition on the simulation's state.
func (s *simulation) is(condition func() bool) (holds bool) {
	s.locked(func() { holds = condition() })
	return holds
}

// step makes one change to the hosts, which may be nil, and checks the invariants.
func (s *simulation) step(who, what string, change func()) {
	s.locked(func() {
		s.note(who, what)
		if change != nil {
			change()
		}
		for _, h := range s.hosts {
			h.update()
		}
		s.checkClaims()
	})
}

// after takes a step later, unless the simulation is over by then.
func (s *simulation) after(wait time.Duration, who, what string, change func()) {
	time.AfterFunc(wait, func() { s.step(who, what, change) })
}

type line struct {
	at        time.Duration
	who, what string
}

func (s *simulation) note(who, what string) {
	if s.violation == "" && !s.over {
		s.lines = append(s.lines, line{time.Since(s.start), who, what})
	}
}

// violate keeps the first violation, and ends the trace there.
func (s *simulation) violate(text string) {
	s.note("VIOLATION", text)
	if !s.over {
		s.violation = cmp.Or(s.violation, text)
	}
}

func (s *simulation) trace() string {
	slices.SortStableFunc(s.lines, func(a, b line) int { return cmp.Compare(a.at, b.at) })
	var text strings.Builder
	for _, l := range s.lines {
		fmt.Fprintf(&text, "%8.3f %-10s %s\n", l.at.Seconds(), l.who, l.what)
	}
	return text.String()
}

// shutDown kills what still runs, and gives all goroutines the time to notice.
func (s *simulation) shutDown() {
	s.locked(func() {
		s.over = true
		for _, h := range s.hosts {
			h.killAll()
		}
	})
	time.Sleep(time.Hour)
}
