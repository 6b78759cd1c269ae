package fleet_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/job"
)

// world plays a fleet. It keeps its own account of the truth, by which the rule is judged.
type world struct {
	*fleet.View
	t        *rapid.T
	rule     *job.Rollout
	slots    map[string]bool // who is disrupted, or died so during this announcement
	failures int             // that must count against this announcement
	serial   int
}

func newWorld(t *rapid.T, smallestZone int) *world {
	limits := []job.Limit{
		{N: 1}, {N: 2}, {N: 5}, {N: 10, Percent: true}, {N: 50, Percent: true}, {N: 100, Percent: true},
	}
	rule := &job.Rollout{
		MaxUnavailable: rapid.SampledFrom(limits).Draw(t, "max_unavailable"),
		Canary:         rapid.IntRange(0, 3).Draw(t, "canary"),
		MaxFailures:    rapid.IntRange(0, 2).Draw(t, "max_failures"),
	}
	if least := rapid.IntRange(-1, 2).Draw(t, "min_healthy_per_zone"); least >= 0 {
		rule.MinHealthyPerZone = new(least)
		smallestZone *= least + 1
	}
	w := &world{View: &fleet.View{Reports: map[string]fleet.Report{}}, t: t, rule: rule, slots: map[string]bool{}}
	for _, zone := range []string{"", "a", "b"}[:rapid.IntRange(1, 3).Draw(t, "zones")] {
		for i := range rapid.IntRange(max(smallestZone, 1), 5).Draw(t, "hosts") {
			w.Hosts = append(w.Hosts, fleet.Host{Node: fmt.Sprint(zone, "-", i), Zone: zone})
		}
	}
	w.announce()
	return w
}

func (w *world) announce() {
	w.serial++
	w.failures = 0
	identity := fleet.Identity{ID: fmt.Sprint(w.serial), Release: "r"}
	w.Announcement = &fleet.Announcement{Identity: identity, Rollout: w.rule}
	for node := range w.slots {
		if w.Reports[node].Lease == "" {
			delete(w.slots, node)
		}
	}
}

func (w *world) arrive(h *fleet.Host) {
	if r := w.Reports[h.Node]; r.Announcement != w.Announcement.ID && !w.slots[h.Node] {
		w.Reports[h.Node] = fleet.Report{
			Announcement: w.Announcement.ID, Release: "r", Phase: fleet.Waiting, Status: job.Pending, Lease: h.Node,
		}
	}
}

// end finishes a holder's deploy: with a status, or by its death if that is pending.
func (w *world) end(h *fleet.Host, status job.Status) {
	r := w.Reports[h.Node]
	if !r.Slot || r.Lease == "" {
		return
	}
	r.Lease = ""
	if status != job.Pending {
		r.Status, r.Phase, r.Slot, h.Failing = status, fleet.Done, false, status == job.Failed
	}
	current := r.Announcement == w.Announcement.ID
	if !r.Slot || !current {
		delete(w.slots, h.Node)
	}
	if current && status != job.Deployed && !r.Excused {
		w.failures++
	}
	w.Reports[h.Node] = r
}

func (w *world) available(zone *string) (n int) {
	for _, h := range w.Hosts {
		if h.Healthy() && !w.slots[h.Node] && (zone == nil || h.Zone == *zone) {
			n++
		}
	}
	return n
}

// fits says, by the manual's words, whether one more healthy host may go.
func (w *world) fits(h fleet.Host) bool {
	least := 1
	if w.rule.MinHealthyPerZone != nil {
		least = *w.rule.MinHealthyPerZone
	} else if !slices.ContainsFunc(w.Hosts, func(o fleet.Host) bool { return o.Zone == h.Zone && o.Node != h.Node }) {
		least = 0
	}
	limit := w.rule.MaxUnavailable.N
	if w.rule.MaxUnavailable.Percent {
		limit = max(1, len(w.Hosts)*limit/100)
	}
	return len(w.Hosts)-w.available(nil) < limit && w.available(&h.Zone) > least
}

// decide applies one decision, and checks it.
func (w *world) decide() fleet.Decision {
	w.Leader = rapid.SampledFrom(w.Hosts).Draw(w.t, "leader").Node
	d := w.Decide()
	if w.failures > w.rule.MaxFailures && d.Halt == "" {
		w.t.Fatalf("%d failures did not halt it", w.failures)
	}
	w.Announcement.Halted = d.Halt
	if d.Halt != "" && len(d.Grants) > 0 {
		w.t.Fatal("granted while halted")
	}
	gated := w.rule.Canary > 0 && !w.Announcement.Baked
	anyHealthy := slices.ContainsFunc(w.Hosts, fleet.Host.Healthy)
	for _, g := range d.Grants {
		h, _ := w.Host(g.Node)
		r := w.Reports[g.Node]
		switch {
		case r.Phase != fleet.Waiting || r.Announcement != w.Announcement.ID:
			w.t.Fatalf("%s was not waiting", g.Node)
		case h.Healthy() && !w.fits(h):
			w.t.Fatalf("%s breaks a limit", g.Node)
		case g.Excused != (!h.Healthy() && anyHealthy) || g.Canary != gated:
			w.t.Fatalf("%+v has the wrong part", g)
		}
		r.Phase, r.Admitted, r.Slot, r.Canary, r.Excused = fleet.Deploying, true, true, g.Canary, g.Excused
		w.Reports[g.Node], w.slots[g.Node] = r, true
	}

	running := 0
	for _, h := range w.Hosts {
		switch r := w.Reports[h.Node]; {
		case r.Announcement != w.Announcement.ID:
		case r.Canary && r.Slot && r.Lease != "":
			running++
		case r.Phase != fleet.Waiting:
		case d.Waits[h.Node] == "":
			w.t.Fatalf("%s waits for no stated reason", h.Node)
		case d.Halt == "" && !gated && (!h.Healthy() || w.fits(h)):
			w.t.Fatalf("%s could have gone", h.Node)
		}
	}
	if running > w.rule.Canary || d.Baking && running > 0 {
		w.t.Fatalf("%d canaries are under way; baking: %v", running, d.Baking)
	}
	return d
}

func seeded(t *testing.T, property func(*rapid.T)) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "3000"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(value)
		}
	}
	rapid.Check(t, property)
}

func TestTheLimitsHoldOnAnySchedule(t *testing.T) {
	granted := 0
	seeded(t, func(t *rapid.T) {
		w := newWorld(t, 0)
		for range 80 {
			h := &w.Hosts[rapid.IntRange(0, len(w.Hosts)-1).Draw(t, "host")]
			switch step := rapid.IntRange(0, 39).Draw(t, "step"); {
			case step < 14:
				w.arrive(h)
			case step < 28:
				w.end(h, job.Deployed)
			case step < 31:
				w.end(h, []job.Status{job.Failed, job.RolledBack, job.Pending}[step-28])
			case step < 36:
				h.Failing = step < 33
			case step < 38:
				h.Parked = step < 37
			case step < 39:
				w.announce()
			}
			d := w.decide()
			granted += len(d.Grants)
			w.Announcement.Baked = w.Announcement.Baked || d.Baking && rapid.Bool().Draw(t, "baked")
		}
	})
	if granted == 0 {
		t.Fatal("no schedule got as far as a grant")
	}
}

func TestAGoodReleaseReachesEveryHostHoweverManyAreDown(t *testing.T) {
	seeded(t, func(t *rapid.T) {
		w := newWorld(t, 1)
		for i := range w.Hosts {
			w.Hosts[i].Failing = rapid.Bool().Draw(t, "down")
			w.arrive(&w.Hosts[i])
		}
		for range 2*len(w.Hosts) + 2 {
			w.Announcement.Baked = w.decide().Baking || w.Announcement.Baked
			for i := range w.Hosts {
				w.end(&w.Hosts[i], job.Deployed)
			}
		}
		if w.Outcome("").Verdict != fleet.Complete {
			t.Fatalf("stuck: %+v", w.Decide())
		}
	})
}

func TestAHostThatLeavesTheCatalogStillCountsInItsZone(t *testing.T) {
	for name, other := range map[string]fleet.Report{
		"restarting": {Phase: fleet.Deploying, Admitted: true, Slot: true, Lease: "s"},
		"crashed":    {Phase: fleet.Done, Admitted: true, Status: job.Deployed},
	} {
		other.Announcement, other.Zone = "1", "a"
		v := &fleet.View{
			Announcement: &fleet.Announcement{
				Identity: fleet.Identity{ID: "1"}, Rollout: &job.Rollout{MaxUnavailable: job.Limit{N: 2}},
			},
			Hosts: []fleet.Host{{Node: "a1", Zone: "a"}},
			Reports: map[string]fleet.Report{
				"a1": {Announcement: "1", Phase: fleet.Waiting, Lease: "s"}, "a2": other,
			},
			Vanished: map[string][]string{"crashed": {"a2"}}[name],
		}
		d := v.Decide()
		if want := "zone a has 1 available, and must keep 1"; d.Waits["a1"] != want {
			t.Errorf("%s: got %+v, want a1 to wait: %s", name, d, want)
		}
	}
}
