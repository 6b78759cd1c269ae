package rollout

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"

	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/job"
)

type counter struct {
	http.RoundTripper
	requests *atomic.Int64
}

func (c counter) RoundTrip(r *http.Request) (*http.Response, error) {
	c.requests.Add(1)
	return c.RoundTripper.RoundTrip(r)
}

// The client's own types have fields that older servers refuse.
type (
	service      struct{ Service string }
	probe        struct{ Name, ServiceID, Status string }
	registration struct {
		Node, Address string
		NodeMeta      map[string]string
		Service       service
		Check         probe
	}
)

// BenchmarkThousandHosts rolls a release over hosts that exist only in the catalog of
// the real server at BENCH_CONSUL_ADDR, which make bench starts. Each runs the real
// protocol, with a pause for its deploy. What a host asks of its own agent alone at
// the start, its name and its instances, is left out.
func BenchmarkThousandHosts(b *testing.B) {
	const hosts, deployTime = 1000, 5 * time.Second
	address := os.Getenv("BENCH_CONSUL_ADDR")
	if address == "" {
		b.Skip("run it with make bench PARTS=rollout")
	}
	var requests atomic.Int64
	client, err := api.NewClient(&api.Config{Address: address, HttpClient: &http.Client{
		Transport: counter{&http.Transport{MaxIdleConnsPerHost: 3 * hosts}, &requests},
	}})
	if err != nil {
		b.Fatal(err)
	}
	app, err := fleet.Connect("many")
	if app.Consul = client; err != nil {
		b.Fatal(err)
	}
	rule := &job.Rollout{Service: "many", ZoneKey: "zone", MaxUnavailable: job.Limit{N: 10, Percent: true}, Timeout: job.Duration(5 * time.Minute)}
	name := func(i int) string { return fmt.Sprintf("simulated-host-%04d", i) }
	for i := range hosts {
		if _, err := client.Raw().Write("/v1/catalog/register", registration{
			Node: name(i), Address: "127.0.0.1", NodeMeta: map[string]string{"zone": fmt.Sprint("zone-", i%3)},
			Service: service{"many"}, Check: probe{"up", "many", api.HealthPassing},
		}, nil, nil); err != nil {
			b.Fatal(err)
		}
	}
	ctx := context.Background()
	trigger := job.Event{Source: job.ConsulKey, Name: "deploy/many", ID: "1"}
	if err := app.Open(ctx, &fleet.Announcement{Known: fleet.Known{Release: "0123456789ab", Triggers: []job.Event{trigger}}, Rollout: rule}); err != nil {
		b.Fatal(err)
	}
	requests.Store(0)
	b.ResetTimer()

	var mu sync.Mutex
	var now, most int
	disrupted := func(change int) {
		mu.Lock()
		defer mu.Unlock()
		now += change
		most = max(most, now)
	}
	var group errgroup.Group
	for i := range hosts {
		group.Go(func() error {
			time.Sleep(time.Duration(i) * 20 * time.Millisecond) // downloads end at different times
			rec := &job.Record{Status: job.Pending, Event: &trigger, Release: "0123456789ab", Manifest: &job.Manifest{App: app.Name, Rollout: rule}}
			m := &Member{
				Log: logging.New(io.Discard, "", ""), Record: rec, SessionTTL: 15 * time.Second,
				app: app, node: name(i), rule: rule, population: app.Population(rule),
			}
			if _, err := m.enter(ctx); err != nil {
				return err
			}
			m.Phase(fleet.Staging)
			if err := m.Admit(ctx); err != nil {
				return err
			}
			disrupted(1)
			time.Sleep(deployTime)
			m.Phase(fleet.Checking)
			disrupted(-1)
			rec.Status = job.Deployed
			m.Leave(ctx, Proven, false)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
	b.StopTimer()
	b.ReportMetric(float64(requests.Load())/hosts, "requests/host")
	b.ReportMetric(float64(most), "at-once")

	if completed, err := app.Completed(ctx); err != nil || len(completed) != 1 || most > hosts/10 {
		b.Fatalf("completed: %v, %v; at once: %d", completed, err, most)
	}
	pairs, _, err := client.KV().List("stretcher/v1/many/", nil)
	if err != nil {
		b.Fatal(err)
	}
	largest := 0
	for _, pair := range pairs {
		largest = max(largest, len(pair.Value))
	}
	b.ReportMetric(float64(largest), "largest-value")
}
