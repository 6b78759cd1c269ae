package rollout

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/fleet"
)

// scriptedAgent has the instance web. All its checks pass at first.
type scriptedAgent struct {
	fleet.Cluster
	checks    []fleet.Check
	failAt    time.Duration // from then on, unless it is zero, all checks fail
	logged    bool          // its log can be read
	logPassAt time.Duration // then, unless it is zero, the log shows a pass of each check
	start     time.Time
}

func (a *scriptedAgent) LocalInstances(context.Context, fleet.Population) ([]string, error) {
	return []string{"web"}, nil
}

func (a *scriptedAgent) LocalChecks(context.Context) (checks []fleet.Check, _ error) {
	for _, c := range a.checks {
		c.Status = fleet.Passing
		if a.failAt > 0 && time.Since(a.start) >= a.failAt {
			c.Status = "critical"
		}
		checks = append(checks, c)
	}
	return checks, nil
}

func (a *scriptedAgent) FollowChecks(ctx context.Context, started func(), ran func(string, bool)) {
	if !a.logged {
		return
	}
	started()
	if a.logPassAt > 0 {
		time.Sleep(a.logPassAt)
		for _, c := range a.checks {
			ran(c.ID, true)
		}
	}
	<-ctx.Done()
}

func TestAPassCountsOnlyIfItIsFromAfterTheRestart(t *testing.T) {
	const s = time.Second
	probe := fleet.Check{ID: "probe", Instance: "web", Interval: s, Timeout: 10 * s}
	slow := fleet.Check{ID: "slow", Instance: "web", Interval: s, Timeout: 200 * s}
	docker := fleet.Check{ID: "docker", Instance: "web", Interval: s}
	ttl := fleet.Check{ID: "ttl", Instance: "web"}
	alias := fleet.Check{ID: "alias", Instance: "web", Kind: fleet.Alias}
	backend := fleet.Check{ID: "backend", Instance: "backend", Interval: s, Timeout: 2 * s}
	hourly := fleet.Check{ID: "hourly", Interval: time.Hour, Timeout: s}
	with := func(checks ...fleet.Check) []fleet.Check { return checks }
	tests := map[string]struct {
		agent scriptedAgent
		ends  time.Duration
		error string
	}{
		"a logged pass":       {scriptedAgent{checks: with(probe), logged: true, logPassAt: s}, s, ""},
		"a pass, but no log":  {scriptedAgent{checks: with(probe)}, 21 * s, ""},
		"a long timeout":      {scriptedAgent{checks: with(slow)}, 401 * s, ""},
		"a hang":              {scriptedAgent{checks: with(probe), logged: true, failAt: 11 * s}, 41 * s, "not passed"},
		"a slow pass, a hang": {scriptedAgent{checks: with(probe), failAt: 20 * s}, 50 * s, "not passed"},
		"a hang in Docker":    {scriptedAgent{checks: with(docker), logged: true}, 300 * s, "not run"},
		"a heartbeat":         {scriptedAgent{checks: with(ttl), logged: true, logPassAt: 40 * s}, 40 * s, ""},
		"a TTL, but no log":   {scriptedAgent{checks: with(ttl)}, 90 * s, ""},
		"a TTL that runs out": {scriptedAgent{checks: with(ttl), failAt: 60 * s}, 90 * s, "not passed"},
		"an alias of a hang":  {scriptedAgent{checks: with(alias, backend), failAt: 3 * s}, 30 * s, "not passed"},
		"an alias of a pass":  {scriptedAgent{checks: with(alias, backend)}, 5 * s, ""},
		"a remote alias":      {scriptedAgent{checks: with(alias)}, 0, ""},
		"an unrelated check":  {scriptedAgent{checks: with(alias, hourly)}, 60 * s, ""},
		"alias and probe":     {scriptedAgent{checks: with(alias, probe, hourly)}, 21 * s, ""},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test.agent.start = time.Now()
				own := &service{cluster: &test.agent, log: logging.New(io.Discard, "test", "")}
				checks := own.watchChecks(t.Context())
				defer checks.Close()
				err := checks.Await(t.Context())
				if (err == nil) != (test.error == "") || err != nil && !strings.Contains(err.Error(), test.error) {
					t.Errorf("got %v, want %q", err, test.error)
				}
				if took := time.Since(test.agent.start); took < test.ends || took > test.ends+s {
					t.Errorf("it took %s, want %s", took, test.ends)
				}
			})
		})
	}
}
