package rollout_test

import (
	"io"
	"sync"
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

func TestHostsTakeTurnsAndTheLastRecordsTheCompletion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world, nodes := fleettest.New(), []string{"a1", "a2", "b1", "b2"}
		for _, node := range nodes {
			world.Edit(node, func(n *fleettest.Node) { n.Zone, n.Service, n.Passing = node[:1], "web", true })
		}
		rule := &job.Rollout{
			Service: "web", ZoneKey: "zone", MaxUnavailable: job.Limit{N: 4}, Timeout: job.Duration(time.Hour),
		}
		var disrupted gauge
		var group sync.WaitGroup
		for _, node := range nodes {
			group.Go(func() {
				m := &job.Manifest{App: "web", Src: "file:///web.tar", Rollout: rule}
				rec := &job.Record{Status: job.Pending, Release: "r", Manifest: m}
				if err := takeTurn(t.Context(), world.Client(node, nil), rec, &disrupted); err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
		completed, err := board.On(world.Client("a1", nil), "web").Proven(t.Context())
		if disrupted.most != 2 || len(completed) != 1 {
			t.Fatalf("%d at once, want one from each zone; completed: %v, %v", disrupted.most, completed, err)
		}
	})
}

func TestAManifestWithoutAppNeverConnects(t *testing.T) {
	p := &rollout.Participant{
		Log: logging.New(io.Discard, "", ""), Record: &job.Record{Status: job.Pending, Manifest: &job.Manifest{}},
		Connect: func() (fleet.Cluster, error) {
			t.Fatal("it connected")
			return nil, nil
		},
	}
	if err := p.Join(t.Context(), rollout.Host{}); err != nil {
		t.Fatal(err)
	}
	if err := p.Admit(t.Context(), rollout.Commit, nil); err != nil {
		t.Fatal(err)
	}
	p.Leave(t.Context(), rollout.Proven, false)
}
