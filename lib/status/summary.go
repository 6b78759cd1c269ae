package status

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/job"
)

// summary is all that st-status says. Its JSON is the output of --json.
type summary struct {
	App          string        `json:"app"`
	Release      string        `json:"release,omitempty"`
	Announcement string        `json:"announcement,omitempty"`
	Announced    time.Time     `json:"announced,omitzero"`
	State        fleet.Verdict `json:"state"`
	Reason       string        `json:"reason,omitempty"`
	Service      string        `json:"service"`
	Channel      string        `json:"channel,omitempty"`
	Tag          string        `json:"tag,omitempty"`
	Rollout      *job.Rollout  `json:"rollout,omitempty"`
	Expected     int           `json:"expected"`
	Updated      int           `json:"updated"`
	Blockers     []string      `json:"blockers,omitempty"`

	Labels   job.Labels   `json:"labels,omitempty"`
	By       string       `json:"by,omitempty"`
	Rollback bool         `json:"rollback,omitempty"`
	Restart  bool         `json:"restart,omitempty"`
	Paused   bool         `json:"paused,omitempty"`
	Held     []string     `json:"held,omitempty"`
	Freeze   *fleet.Order `json:"freeze,omitempty"`
	Wave     int          `json:"wave,omitempty"` // from 1, while only canaries may go
	Waves    int          `json:"waves,omitempty"`
	BakeLeft *int         `json:"bake_left_seconds,omitempty"` // during a timed bake

	Zones []zone `json:"zones"`
	Hosts []host `json:"hosts"`

	ref     string // names the app in a command
	view    *board.View
	outcome fleet.Outcome
}

type zone struct {
	Zone       string `json:"zone"`
	Hosts      int    `json:"hosts"`
	Healthy    int    `json:"healthy"`
	Updated    int    `json:"updated"`
	InProgress int    `json:"in_progress"`
	Failed     int    `json:"failed"`
}

type host struct {
	Host    string      `json:"host"`
	Zone    string      `json:"zone"`
	Health  string      `json:"health"`
	State   fleet.State `json:"state"`
	Release string      `json:"release,omitempty"` // of its last report, whatever that was about
	Live    string      `json:"live"`
	Archive string      `json:"archive,omitempty"` // of the live release
	Slot    bool        `json:"slot,omitempty"`
	Canary  bool        `json:"canary,omitempty"`
	Detail  string      `json:"detail,omitempty"`

	Labels job.Labels   `json:"labels,omitempty"` // of the live release
	Hold   *fleet.Order `json:"hold,omitempty"`
	Plan   *fleet.Plan  `json:"plan,omitempty"`
	Output string       `json:"output,omitempty"`

	Way        job.Way `json:"way,omitempty"` // in which this announcement's archive came
	Downloaded int64   `json:"downloaded,omitempty"`
}

// summarize describes the announcement with this ID, or the current one if id is empty.
func summarize(app board.App, v *board.View, id string, now time.Time) *summary {
	an, o := cmp.Or(v.Announcement, new(fleet.Announcement)), v.Outcome(id)
	s := &summary{
		App: app.Name, Channel: app.Channel, ref: app.Ref(),
		Release: an.Release, Announcement: an.ID, Announced: an.Time, Rollout: an.Rollout,
		State: o.Verdict, Reason: o.Reason, Expected: o.Expected, Updated: o.Updated, Blockers: o.Decision.Blockers,
		Service: v.Population.Service, Tag: v.Population.Tag, Zones: []zone{}, Hosts: []host{}, view: v, outcome: o,
		By: an.By, Rollback: an.Rollback, Restart: an.Restart, Paused: o.Verdict == fleet.Paused,
		Freeze: v.Orders.Frozen(now), Labels: v.LabelsOf(an.Release),
	}
	if an.CanariesOnly() && !v.StartsPaused() && o.Verdict != fleet.Complete {
		s.Wave, s.Waves = an.Wave+1, len(an.Rollout.CanaryWaves())
		if o.Decision.Baking && !an.Rollout.Manual {
			s.BakeLeft = new(int(math.Ceil(an.BakeLeft(now).Seconds())))
		}
	}
	for _, standing := range o.Standings {
		s.add(standing)
	}
	return s
}

func (s *summary) add(st fleet.Standing) {
	r := st.Report
	current := r.Announcement == s.Announcement
	h := host{
		Host: st.Node, Zone: st.Zone, Health: st.Health(), State: st.State, Release: r.Release,
		Live: r.Running().Release, Archive: r.Running().Archive,
		Slot: s.view.HoldsSlot(st.Node), Canary: r.Canary && current, Detail: s.detail(st),
	}
	h.Labels = r.Running().Labels
	if h.Labels == nil && h.Live == s.Release { // a 1.0.0 host reports none
		h.Labels = s.Labels
	}
	if current {
		h.Way, h.Downloaded = r.Way, r.Downloaded
	}
	if st.Gone {
		h.Health = "gone"
	}
	if hold, isHeld := s.view.Orders.Holds[st.Node]; isHeld {
		h.Hold = &hold
	}
	switch {
	case st.State == fleet.Held:
		s.Held = append(s.Held, st.Node)
	case st.State == fleet.State(fleet.Staged):
		h.Plan = r.Plan
	case current && r.Failed():
		h.Output = r.Output
	}
	s.Hosts = append(s.Hosts, h)

	at := slices.IndexFunc(s.Zones, func(z zone) bool { return z.Zone == st.Zone })
	if at < 0 {
		at, s.Zones = len(s.Zones), append(s.Zones, zone{Zone: st.Zone})
	}
	z := &s.Zones[at]
	z.Hosts++
	if st.Healthy() {
		z.Healthy++
	}
	switch {
	case st.State == fleet.Updated:
		z.Updated++
	case st.State.Bad():
		z.Failed++
	case st.State == fleet.State(fleet.Staged):
	case st.State.Busy() && (s.Rollout == nil || h.Slot):
		z.InProgress++
	}
}

func (s *summary) hostsWhere(match func(host) bool) []host {
	return slices.DeleteFunc(slices.Clone(s.Hosts), func(h host) bool { return !match(h) })
}

// needsNewHosts reports whether the board shows a setting of the release for which 1.0.0 refuses it.
func (s *summary) needsNewHosts() bool {
	ranOnce := slices.ContainsFunc(s.view.Once.Runs, func(run fleet.OnceRun) bool { return run.Release == s.Release })
	return ranOnce || s.view.StartsPaused() || s.Rollout != nil && (s.Rollout.Manual || s.Rollout.Waves != "")
}

func (s *summary) detail(st fleet.Standing) string {
	r := st.Report
	old := r.Version != 0 && r.Protocol < fleet.Protocol
	switch {
	case st.Unheard() && st.State != fleet.Held:
		return st.Heartbeat.Notes
	case st.State == fleet.Held && old:
		return "runs stretcher 1.0.0, which does not obey the hold"
	case st.State == fleet.Missing && old && s.needsNewHosts():
		return "runs stretcher 1.0.0, which refuses this release"
	case st.State == fleet.Held:
		return "held " + s.view.Orders.Holds[st.Node].Explain()
	case st.State == fleet.Ignored && st.Dead:
		return "was dead at the announcement"
	case st.State == fleet.Ignored:
		return "left out by the event's filters"
	case st.State == fleet.Lost:
		return "died holding a slot"
	case st.State == fleet.State(fleet.Waiting):
		return cmp.Or(s.outcome.Decision.Waits[st.Node], "is about to get a slot")
	case st.State != fleet.Missing:
		return r.Error
	case r.Held:
		return "was held, and has not caught up yet"
	case r.Announcement == "" && r.Live != nil:
		return cmp.Or(r.Error, "has not begun on this announcement")
	case r.Release == "" && s.needsNewHosts():
		return "has never reported; if it runs stretcher 1.0.0, it refuses this release"
	case r.Release == "":
		return "has never reported"
	case r.Slot && r.Lease != "":
		return "is still deploying an earlier announcement"
	case s.view.HoldsSlot(st.Node):
		return "stopped in the midst of an earlier deploy"
	case r.Announcement == s.Announcement && (r.Phase == fleet.Waiting || r.Offered):
		return "stopped while it waited for a slot"
	case r.Announcement == s.Announcement:
		return "got another release from the same URL"
	case r.Phase == fleet.Done:
		return fmt.Sprintf("its last report (%s) is not of this announcement", r.Status)
	default:
		return fmt.Sprintf("its last report (%s) is not of this announcement", r.Phase)
	}
}
