package rollout_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/internal/fleet/consul"
	"github.com/stretcher/stretcher/lib/internal/fleet/rollout"
	"github.com/stretcher/stretcher/lib/job"
)

const manyHosts, manyRelease = 1000, "0123456789ab"

// BenchmarkThousandHosts rolls a release over hosts that exist only in the catalog of
// the real server at BENCH_CONSUL_ADDR, which make bench starts. Each runs the real
// protocol, with a quick pre hook and a pause for post. What a host asks of its own agent alone at
// the start, its name and its instances, is left out.
func BenchmarkThousandHosts(b *testing.B) {
	address := os.Getenv("BENCH_CONSUL_ADDR")
	if address == "" {
		b.Skip("run it with make bench PARTS=rollout")
	}
	requests := &counter{RoundTripper: &http.Transport{MaxIdleConnsPerHost: 3 * manyHosts}}
	client, err := consul.ConnectTo(address, &http.Client{Transport: requests})
	if err != nil {
		b.Fatal(err)
	}
	for i := range manyHosts {
		register(b, address, i)
	}
	ctx, app := b.Context(), board.On(client, "many")
	rule := &job.Rollout{
		Service: "many", ZoneKey: "zone", MaxUnavailable: job.Limit{N: 10, Percent: true},
		Timeout: job.Duration(5 * time.Minute),
	}
	trigger := job.Event{Source: job.ConsulKey, Name: "deploy/many", ID: "1"}
	identity := fleet.Identity{Release: manyRelease, Triggers: []job.Event{trigger}}
	announcement := &fleet.Announcement{Identity: identity, Rollout: rule}
	if err := app.Announce(ctx, announcement, "file:///many.yml", false); err != nil {
		b.Fatal(err)
	}
	requests.Store(0)
	b.ResetTimer()

	var disrupted gauge
	var group errgroup.Group
	for i := range manyHosts {
		group.Go(func() error {
			time.Sleep(time.Duration(i) * 20 * time.Millisecond) // downloads end at different times
			manifest := &job.Manifest{App: app.Name, Src: "file:///many.tar", Rollout: rule}
			rec := &job.Record{Status: job.Pending, Event: &trigger, Release: manyRelease, Manifest: manifest}
			return takeTurn(ctx, agentless{client, manyName(i)}, rec, &disrupted)
		})
	}
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
	b.StopTimer()
	b.ReportMetric(float64(requests.Load())/manyHosts, "requests/host")
	b.ReportMetric(float64(disrupted.most), "at-once")

	if completed, err := app.Proven(ctx); err != nil || len(completed) != 1 || disrupted.most > manyHosts/10 {
		b.Fatalf("completed: %v, %v; at once: %d", completed, err, disrupted.most)
	}
	entries, _, err := client.List(ctx, board.Prefix+"many/")
	if err != nil {
		b.Fatal(err)
	}
	largest := 0
	for _, entry := range entries {
		largest = max(largest, len(entry.Value))
	}
	b.ReportMetric(float64(largest), "largest-value")
}

func takeTurn(ctx context.Context, cluster fleet.Cluster, rec *job.Record, disrupted *gauge) error {
	var live fleet.Live
	p := &rollout.Participant{
		Log: logging.New(io.Discard, "", ""), Record: rec, LeaseTTL: 15 * time.Second,
		App: rec.Manifest.App, Live: func() fleet.Live { return live },
		Connect: func() (fleet.Cluster, error) { return cluster, nil },
	}
	if err := p.Join(ctx, rollout.Host{}); err != nil {
		return err
	}
	if err := p.Admit(ctx, rollout.PreHook, func() error { return nil }); err != nil {
		return err
	}
	disrupted.add(1)
	if err := p.Continue(ctx, rollout.Commit); err != nil {
		return err
	}
	live = fleet.Live{Release: rec.Release, Archive: rec.Manifest.ArchiveID()}
	p.Committed()
	time.Sleep(5 * time.Second)
	p.Phase(fleet.Checking)
	disrupted.add(-1)
	rec.Status = job.Deployed
	p.Leave(ctx, rollout.Proven, false)
	return nil
}

func manyName(i int) string { return fmt.Sprintf("simulated-host-%04d", i) }

func register(b *testing.B, address string, i int) {
	body := fmt.Appendf(nil, `{"Node":%q,"Address":"127.0.0.1","NodeMeta":{"zone":"zone-%d"},
		"Service":{"Service":"many"},"Check":{"Name":"up","ServiceID":"many","Status":"passing"}}`, manyName(i), i%3)
	request, err := http.NewRequest(http.MethodPut, "http://"+address+"/v1/catalog/register", bytes.NewReader(body))
	if err != nil {
		b.Fatal(err)
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil || reply.StatusCode != http.StatusOK {
		b.Fatalf("register a host: %v, %v", reply, err)
	}
	_ = reply.Body.Close()
}

// agentless is a host that has no agent of its own, and so asks the server's.
type agentless struct {
	*consul.Client
	name string
}

func (a agentless) NodeName(context.Context) (string, error) { return a.name, nil }

// LocalInstances gives an ID that no check in the catalog has, since the server's agent runs none of them.
func (agentless) LocalInstances(context.Context, fleet.Population) ([]string, error) {
	return []string{"unchecked"}, nil
}

type counter struct {
	http.RoundTripper
	atomic.Int64
}

func (c *counter) RoundTrip(r *http.Request) (*http.Response, error) {
	c.Add(1)
	return c.RoundTripper.RoundTrip(r)
}

// gauge counts something, and remembers its highest value.
type gauge struct {
	mu        sync.Mutex
	now, most int
}

func (g *gauge) add(change int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += change
	g.most = max(g.most, g.now)
}
