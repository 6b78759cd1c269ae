package fleet_test

import (
	"testing"

	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/job"
)

// finished is a rollout that hosts a1 and a2 have both deployed.
func finished() *fleet.View {
	done := fleet.Report{Announcement: "1", Release: "r", Phase: fleet.Done, Status: job.Deployed, Admitted: true}
	return &fleet.View{
		Announcement: &fleet.Announcement{Identity: fleet.Identity{ID: "1", Release: "r"}, Rollout: &job.Rollout{}},
		Hosts:        []fleet.Host{{Node: "a1"}, {Node: "a2"}},
		Reports:      map[string]fleet.Report{"a1": done, "a2": done},
	}
}

func edit(v *fleet.View, node string, change func(*fleet.Report)) {
	r := v.Reports[node]
	change(&r)
	v.Reports[node] = r
}

func TestOutcome(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*fleet.View)
		want   fleet.Verdict
	}{
		"every host has it":      {func(*fleet.View) {}, fleet.Complete},
		"a host is not healthy":  {func(v *fleet.View) { v.Hosts[1].Failing = true }, fleet.Running},
		"a host is silent":       {func(v *fleet.View) { delete(v.Reports, "a2") }, fleet.Running},
		"the key has moved on":   {func(v *fleet.View) { v.Rewritten = new(job.Event) }, fleet.Running},
		"halted after its end":   {func(v *fleet.View) { v.Announcement.Halted = "by hand" }, fleet.Complete},
		"another was announced":  {func(v *fleet.View) { v.Announcement.ID = "2" }, fleet.Superseded},
		"there is no host":       {func(v *fleet.View) { v.Hosts, v.Reports = nil, nil }, fleet.Broken},
		"a halt is not recorded": {fail, fleet.Halted},
		"a failure is tolerated": {func(v *fleet.View) {
			fail(v)
			v.Announcement.Rollout.MaxFailures = 1
		}, fleet.Broken},
	} {
		v := finished()
		test.change(v)
		if got := v.Outcome("1"); got.Verdict != test.want || got.Everywhere() != (test.want == fleet.Complete) {
			t.Errorf("%s: got %s (%s), want %s", name, got.Verdict, got.Reason, test.want)
		}
	}
}

func fail(v *fleet.View) { edit(v, "a2", func(r *fleet.Report) { r.Status = job.Failed }) }
