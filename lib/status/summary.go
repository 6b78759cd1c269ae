package status

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/admission"
	"github.com/stretcher/stretcher/lib/internal/fleet/census"
	"github.com/stretcher/stretcher/lib/job"
)

// outcome is what has become of an announcement.
type outcome string

const (
	running    outcome = "running"
	complete   outcome = "complete"
	failed     outcome = "failed"
	halted     outcome = "halted"
	superseded outcome = "superseded"
)

// summary is all that st-status says. Its JSON is the output of --json.
type summary struct {
	App          string       `json:"app"`
	Release      string       `json:"release,omitempty"`
	Announcement string       `json:"announcement,omitempty"`
	Announced    time.Time    `json:"announced,omitzero"`
	State        outcome      `json:"state"`
	Reason       string       `json:"reason,omitempty"`
	Service      string       `json:"service"`
	Tag          string       `json:"tag,omitempty"`
	Rollout      *job.Rollout `json:"rollout,omitempty"`
	Expected     int          `json:"expected"`
	Updated      int          `json:"updated"`
	Blockers     []string     `json:"blockers,omitempty"`
	Zones        []zone       `json:"zones"`
	Hosts        []host       `json:"hosts"`

	view     *fleet.View
	decision admission.Decision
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
	Host     string      `json:"host"`
	Zone     string      `json:"zone"`
	Health   string      `json:"health"`
	State    fleet.State `json:"state"`
	Release  string      `json:"release,omitempty"` // of its last report, whatever that was about
	Slot     bool        `json:"slot,omitempty"`
	Canary   bool        `json:"canary,omitempty"`
	Detail   string      `json:"detail,omitempty"`
	finished bool
}

// summarize judges the view against the announcement with this ID. rewritten names
// that one's key if it has been written since, which no host has reported yet.
func summarize(app string, v *fleet.View, id, rewritten string) *summary {
	an := cmp.Or(v.Announcement, new(fleet.Announcement))
	s := &summary{
		App: app, Release: an.Release, Announcement: an.ID, Announced: an.Time, Rollout: an.Rollout,
		Service: v.Population.Service, Tag: v.Population.Tag, Zones: []zone{}, Hosts: []host{}, view: v,
	}
	if an.Rollout != nil {
		s.decision = admission.Decide(v, "")
		s.Blockers = s.decision.Blockers
	}
	for _, standing := range v.Standings() {
		s.add(standing)
	}

	unfinished := s.named(func(h host) bool { return !h.finished })
	bad := s.named(func(h host) bool { return h.State.Bad() || h.State == fleet.Skipped })
	switch {
	case id != "" && id != an.ID:
		s.State, s.Reason = superseded, "release "+cmp.Or(an.Release, "(none)")+" has been announced since"
	case s.Expected == 0 && len(s.Hosts) > 0:
		s.State, s.Reason = failed, "no host is expected: every host of "+v.Population.String()+" was dead or left out by the event's filters"
	case s.Expected == 0:
		s.State, s.Reason = failed, "no host is expected: "+v.Population.String()+" has no live instance in Consul"
	case an.ID == "":
		s.State, s.Reason = running, "no host has reported an announcement yet"
	case rewritten != "":
		s.State, s.Reason = running, "the key "+rewritten+" has been written since, and no host has reported that yet"
	case len(unfinished) == 0:
		s.State = complete
	case s.decision.Halt != "":
		s.State, s.Reason = halted, s.decision.Halt
	// A rollout goes on past the failures that it tolerates, so it is seen to its end.
	case len(bad) > 0 && (an.Rollout == nil || len(bad) == len(unfinished)):
		s.State, s.Reason = failed, "release "+an.Release+" failed on "+census.Some(bad)
	default:
		s.State = running
	}
	return s
}

func (s *summary) add(st fleet.Standing) {
	r := st.Report
	current := r.Announcement == s.Announcement
	h := host{
		Host: st.Node, Zone: st.Zone, Health: st.Health(), State: st.State, Release: r.Release,
		Slot: r.Slot && (current || r.Session != ""), Canary: r.Canary && current, Detail: s.detail(st),
		finished: st.State == fleet.Ignored || st.State == fleet.Updated && (s.Rollout == nil || !st.Failing),
	}
	if st.Gone {
		h.Health = "gone"
	}
	s.Hosts = append(s.Hosts, h)

	at := slices.IndexFunc(s.Zones, func(z zone) bool { return z.Zone == st.Zone })
	if at < 0 {
		at, s.Zones = len(s.Zones), append(s.Zones, zone{Zone: st.Zone})
	}
	z := &s.Zones[at]
	if z.Hosts++; st.Healthy() {
		z.Healthy++
	}
	if st.State != fleet.Ignored {
		s.Expected++
	}
	switch {
	case st.State == fleet.Updated:
		z.Updated++
		s.Updated++
	case st.State.Bad():
		z.Failed++
	case st.State.Busy() && (s.Rollout == nil || h.Slot):
		z.InProgress++
	}
}

func (s *summary) detail(st fleet.Standing) string {
	r := st.Report
	switch {
	case st.State == fleet.Ignored && st.Dead:
		return "was dead at the announcement"
	case st.State == fleet.Ignored:
		return "left out by the event's filters"
	case st.State == fleet.Lost:
		return "died holding a slot"
	case st.State == fleet.State(fleet.Waiting):
		return cmp.Or(s.decision.Waits[st.Node], "is about to get a slot")
	case st.State != fleet.Missing:
		return r.Error
	case r.Release == "":
		return "has never reported"
	case r.Slot && r.Session != "":
		return "is still deploying an earlier announcement"
	case r.Announcement == s.Announcement && r.Phase == fleet.Waiting:
		return "stopped while it waited for a slot"
	case r.Announcement == s.Announcement:
		return "got another release from the same URL"
	case r.Phase == fleet.Done:
		return fmt.Sprintf("its last report (%s) is not of this announcement", r.Status)
	default:
		return fmt.Sprintf("its last report (%s) is not of this announcement", r.Phase)
	}
}

func (s *summary) named(match func(host) bool) (names []string) {
	for _, h := range s.Hosts {
		if match(h) {
			names = append(names, h.Host)
		}
	}
	return names
}

func (s *summary) progress() string {
	if s.Reason != "" {
		return s.Reason
	}
	line := fmt.Sprintf("%d of %d hosts have release %s", s.Updated, s.Expected, s.Release)
	if busy := s.named(func(h host) bool { return h.Slot }); len(busy) > 0 {
		line += "; slots: " + census.Some(busy)
	} else if s.decision.Baking {
		line += "; the canaries are baking"
	} else if len(s.Blockers) > 0 {
		line += "; no room to go on while these are unavailable: " + census.Some(s.Blockers)
	}
	return line
}

// outstanding names the hosts that the outcome is waiting for.
func (s *summary) outstanding() string {
	var parts, states []string
	label := func(h host) string {
		if h.State == fleet.Updated {
			return "deployed but not healthy"
		}
		return string(h.State)
	}
	for _, h := range s.Hosts {
		if state := label(h); !h.finished && !slices.Contains(states, state) {
			states = append(states, state)
			parts = append(parts, census.Some(s.named(func(o host) bool { return !o.finished && label(o) == state }))+" "+state)
		}
	}
	if s.Reason != "" {
		parts = append([]string{s.Reason}, parts...)
	}
	return strings.Join(parts, "; ")
}

// failure is nil only if the announcement is complete.
func (s *summary) failure() error {
	switch s.State {
	case complete:
		return nil
	case halted:
		return s.withRemedy(fmt.Errorf("the rollout of release %s is halted: %s", s.Release, s.Reason))
	default:
		return s.withRemedy(errors.New(s.Reason))
	}
}

func (s *summary) withRemedy(err error) error {
	if remedy := s.remedy(); remedy != "" {
		return hint.With(err, "%s", remedy)
	}
	return err
}

func (s *summary) remedy() string {
	switch {
	case len(s.Hosts) == 0:
		return "name the Consul service with --service and --tag, and check that the token may read it and its nodes"
	case slices.ContainsFunc(s.Hosts, func(h host) bool { return h.State == fleet.Lost && slices.Contains(s.Blockers, h.Host) }):
		return fmt.Sprintf("repair %s or take them out of the catalog (consul force-leave -prune NODE), then free their slots with st-push --resume %s",
			census.Some(s.Blockers), s.App)
	case len(s.Blockers) > 0:
		return fmt.Sprintf("repair %s or take them out of the catalog (consul force-leave -prune NODE), or announce a manifest with a higher max_unavailable",
			census.Some(s.Blockers))
	case s.State == halted:
		return fmt.Sprintf("announce a fix, go back with st-push --rollback %[1]s, or go on with st-push --resume %[1]s", s.App)
	case s.State == running && s.view.Announcement != nil && slices.ContainsFunc(s.Hosts, func(h host) bool { return h.State == fleet.Missing }):
		return "check that the missing hosts watch " + carriers(s.view.Announcement) + ", and see their logs: one that cannot load the manifest reports nothing"
	}
	return ""
}

func carriers(an *fleet.Announcement) string {
	var names []string
	for _, t := range an.Triggers {
		if t.Source == job.ConsulKey {
			names = append(names, "the key "+t.Name)
		} else if t.Name != "" {
			names = append(names, "the event "+t.Name)
		}
	}
	return cmp.Or(strings.Join(names, " or "), "for releases")
}
