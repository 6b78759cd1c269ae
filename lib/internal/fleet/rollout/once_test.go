package rollout_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/internal/fleet/fleettest"
	"github.com/stretcher/stretcher/lib/internal/fleet/rollout"
	"github.com/stretcher/stretcher/lib/job"
)

// onceFleet is a fleet without a rollout, whose release has one pre hook.
type onceFleet struct {
	t       *testing.T
	world   *fleettest.World
	app     board.App
	options job.HookOptions
	runs    atomic.Int32
}

func withOnceFleet(t *testing.T, test func(*onceFleet)) {
	synctest.Test(t, func(t *testing.T) {
		f := &onceFleet{t: t, world: fleettest.New(), options: job.HookOptions{Once: true, Irreversible: true}}
		for _, node := range []string{"a", "b", "c"} {
			f.world.Edit(node, func(n *fleettest.Node) { n.Service, n.Passing = "web", true })
		}
		f.app = board.On(f.world.Client("a", nil), "web")
		test(f)
	})
}

// deploy takes a host as far as the end of the hook.
func (f *onceFleet) deploy(node string, network fleettest.Network, hook func() error) error {
	ctx, m := f.t.Context(), &job.Manifest{App: "web"}
	m.Commands.SetHooks(job.PreHooks, []job.Hook{{Run: "migrate " + node, HookOptions: f.options}})
	rec := &job.Record{Status: job.Pending, Release: "r", Manifest: m}
	p := &rollout.Participant{
		App: "web", Log: logging.New(io.Discard, "", ""), Record: rec, LeaseTTL: 10 * time.Second,
		Connect: func() (fleet.Cluster, error) { return f.world.Client(node, network), nil },
		Live:    func() fleet.Live { return fleet.Live{} },
	}
	rec.Event = &job.Event{Source: job.ConsulEvent, Name: "deploy", ID: "e", LTime: 1}
	defer p.Leave(ctx, rollout.Unchanged, false)
	if err := p.Join(ctx, rollout.Host{}); err != nil {
		return err
	}
	if err := p.PrepareHooks(ctx, func() error { return nil }); err != nil {
		return err
	}
	run := func() error {
		f.runs.Add(1)
		return hook()
	}
	prepare := func() (func() error, error) { return run, nil }
	return p.RunShared(ctx, rollout.SharedHook{List: job.PreHooks, Label: "migrate", Prepare: prepare})
}

func (f *onceFleet) view() *board.View {
	v, err := f.app.View(f.t.Context(), fleet.Population{})
	if err != nil {
		f.t.Fatal(err)
	}
	return v
}

func (f *onceFleet) wantRuns(want int32) {
	f.t.Helper()
	if got := f.runs.Load(); got != want {
		f.t.Errorf("the hook ran %d times, want %d", got, want)
	}
}

func lasting(d time.Duration) func() error {
	return func() error {
		time.Sleep(d)
		return nil
	}
}

func TestALongOnceHookRunsOnceAndIsWaitedFor(t *testing.T) {
	withOnceFleet(t, func(f *onceFleet) {
		var group sync.WaitGroup
		start := time.Now()
		for _, node := range []string{"a", "b", "c"} {
			group.Go(func() {
				if err := f.deploy(node, nil, lasting(time.Hour)); err != nil || time.Since(start) < time.Hour {
					f.t.Errorf("%s went on after %s: %v", node, time.Since(start), err)
				}
			})
		}
		group.Wait()
		f.wantRuns(1)
	})
}

func TestAClaimWhoseReplyIsLostOrLateIsMadeAgain(t *testing.T) {
	for _, fault := range []func() error{func() error { return io.ErrUnexpectedEOF }, lasting(time.Minute)} {
		withOnceFleet(t, func(f *onceFleet) {
			var claims atomic.Int32
			network := func(_ context.Context, r fleettest.Request) error {
				if r.Name == "record the hook" && r.Reply && claims.Add(1) == 1 {
					return fault()
				}
				return nil
			}
			if err := f.deploy("a", network, lasting(0)); err != nil || claims.Load() != 2 {
				f.t.Errorf("%d claims: %v", claims.Load(), err)
			}
			f.wantRuns(1)
		})
	}
}

func TestARunnerThatIsCutOffHaltsTheFleetAndMayStillRecordItsResult(t *testing.T) {
	withOnceFleet(t, func(f *onceFleet) {
		var cut atomic.Bool
		network := func(context.Context, fleettest.Request) error {
			if cut.Load() {
				return io.ErrUnexpectedEOF
			}
			return nil
		}
		err := f.deploy("a", network, func() error {
			cut.Store(true)
			defer cut.Store(false)
			_, stopped := errors.AsType[rollout.Stop](f.deploy("b", nil, lasting(0)))
			o := f.view().Outcome("")
			if !stopped || o.Verdict != fleet.Halted || !strings.Contains(o.Reason, "unknown") {
				f.t.Errorf("the waiter stopped: %v; the verdict is %s: %s", stopped, o.Verdict, o.Reason)
			}
			return nil
		})
		if run := f.view().UnsettledOnce(); err != nil || run != nil {
			f.t.Errorf("unsettled: %v; error: %v", run, err)
		}
		f.wantRuns(1)
	})
}

func TestAPersonDecidesOnceOnAFailedHook(t *testing.T) {
	for retry, runs := range map[bool]int32{true: 2, false: 1} {
		withOnceFleet(t, func(f *onceFleet) {
			ctx := f.t.Context()
			_ = f.deploy("a", nil, func() error { return io.EOF })
			if err := f.deploy("b", nil, lasting(0)); err == nil {
				f.t.Error("a host went on after the failure")
			}
			first, second := f.app.SettleOnce(ctx, "r", retry), f.app.SettleOnce(ctx, "r", !retry)
			if first != nil || !errors.Is(second, board.ErrNothingToSettle) {
				f.t.Errorf("the decisions gave %v and %v", first, second)
			}
			_ = f.app.Update(ctx, f.view().Announcement.ID, func(an *fleet.Announcement) { an.Halted = "" })
			if err := errors.Join(f.deploy("b", nil, lasting(0)), f.deploy("c", nil, lasting(0))); err != nil {
				f.t.Error(err)
			}
			f.wantRuns(runs)
		})
	}
}

func TestAHaltJustBeforeTheWriteKeepsASharedHookFromStarting(t *testing.T) {
	for _, options := range []job.HookOptions{{Once: true, Irreversible: true}, {Irreversible: true}} {
		withOnceFleet(t, func(f *onceFleet) {
			f.options = options
			network := func(ctx context.Context, r fleettest.Request) error {
				if r.Name == "record the hook" && !r.Reply {
					return f.app.Halt(ctx, f.view().Announcement.ID, "by a person", false)
				}
				return nil
			}
			_, stopped := errors.AsType[rollout.Stop](f.deploy("a", network, lasting(0)))
			if _, _, started := f.view().Irreversible([]string{"r"}); !stopped || started {
				f.t.Errorf("stopped: %v; recorded as started: %v", stopped, started)
			}
			f.wantRuns(0)
		})
	}
}

func TestAnIrreversibleHookIsOnRecordBeforeItStartsAndRunsEverywhere(t *testing.T) {
	withOnceFleet(t, func(f *onceFleet) {
		f.options = job.HookOptions{Irreversible: true}
		hook := func() error {
			if _, label, _ := f.view().Irreversible([]string{"r"}); label != "migrate" {
				return errors.New("it is not on record")
			}
			return nil
		}
		if err := errors.Join(f.deploy("a", nil, hook), f.deploy("b", nil, hook)); err != nil {
			f.t.Error(err)
		}
		f.wantRuns(2)
	})
}
