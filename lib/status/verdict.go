package status

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/job"
)

// progress is the line that is logged during a wait.
func (s *summary) progress() string {
	if s.Paused {
		return "paused: " + s.Reason + "; waiting for: st-fleet approve " + s.ref
	}
	if s.State == fleet.Broken && s.outcome.OnlyUnheard() {
		return "waiting for a heartbeat from " + table.Some(s.outcome.Hosts(fleet.Standing.Unheard))
	}
	if s.Reason != "" {
		return s.Reason
	}
	line := fmt.Sprintf("%d of %d hosts have release %s", s.Updated, s.Expected, s.Release)
	if s.view.StartsPaused() {
		staged := s.hostsWhere(func(h host) bool { return h.State == fleet.State(fleet.Staged) })
		line = fmt.Sprintf("%d of %d hosts have staged release %s", len(staged), s.Expected, s.Release)
	}
	var busy []string
	for _, h := range s.Hosts {
		if h.Slot {
			busy = append(busy, h.Host)
		}
	}
	if len(busy) > 0 {
		line += "; slots: " + table.Some(busy)
	} else if s.outcome.Decision.Baking {
		line += "; the canaries are baking"
	} else if len(s.Blockers) > 0 {
		line += "; no room to go on while these are unavailable: " + table.Some(s.Blockers)
	}
	if failed := s.outcome.Hosts(func(st fleet.Standing) bool { return st.State.Bad() }); len(failed) > 0 {
		line += "; failed on " + table.Some(failed)
	}
	return line
}

// success is the last line of a wait that has ended well.
func (s *summary) success() string {
	line := fmt.Sprintf("release %s is on every expected host (%d)", s.Release, s.Expected)
	switch {
	case s.Paused:
		line = fmt.Sprintf("release %s is paused; next: st-fleet approve %s", s.Release, s.App)
	case s.Restart:
		line = fmt.Sprintf("release %s is restarted on every expected host (%d)", s.Release, s.Expected)
	}
	return line
}

// outstanding names the hosts that the outcome is waiting for.
func (s *summary) outstanding() string {
	var labels, parts []string
	hosts := map[string][]string{}
	for _, st := range s.outcome.Standings {
		label := string(st.State)
		if st.State == fleet.Updated {
			label = "deployed but not healthy"
		}
		if st.Unheard() {
			label = st.Health()
		}
		if st.Finished {
			continue
		}
		if hosts[label] == nil {
			labels = append(labels, label)
		}
		hosts[label] = append(hosts[label], st.Node)
	}
	for _, label := range labels {
		parts = append(parts, table.Some(hosts[label])+" "+label)
	}
	if s.Reason != "" {
		parts = append([]string{s.Reason}, parts...)
	}
	return strings.Join(parts, "; ")
}

// mixedAfterCommands says which host runs what, if a release without files is complete and they differ.
// Such a release takes the place of the one before it in the key, so a host that missed that one never gets it.
func (s *summary) mixedAfterCommands() string {
	if s.State != fleet.Complete || !s.view.CommandsOnly() {
		return ""
	}
	hosts := map[string][]string{}
	for _, st := range s.outcome.Standings {
		if st.State == fleet.Updated && st.Report.Live != nil {
			live := cmp.Or(st.Report.Live.Release, "no known release")
			hosts[live] = append(hosts[live], st.Node)
		}
	}
	if len(hosts) < 2 {
		return ""
	}
	var parts []string
	for live, nodes := range hosts {
		parts = append(parts, table.Some(nodes)+" on "+live)
	}
	slices.Sort(parts)
	return strings.Join(parts, "; ")
}

// failure is nil only if the announcement is complete, or paused at a gate.
func (s *summary) failure() error {
	switch s.State {
	case fleet.Complete, fleet.Paused:
		return nil
	case fleet.Halted:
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
	repair := "repair " + table.Some(s.Blockers) + " or drop those that are gone (st-fleet forget " + s.ref + " HOST)"
	lostBlocks := s.has(func(h host) bool { return h.State == fleet.Lost && slices.Contains(s.Blockers, h.Host) })
	missing := s.has(func(h host) bool { return h.State == fleet.Missing })
	stalled := s.has(func(h host) bool {
		return h.Slot && h.State == fleet.Missing && slices.Contains(s.Blockers, h.Host)
	})
	switch {
	case len(s.Hosts) == 0 && s.Channel != "":
		return "check the URL, that st-watch runs on the hosts, and that they may write to the channel's hosts/"
	case s.State == fleet.Broken && s.has(func(h host) bool { return h.Health == fleet.Ambiguous }):
		return "give each host its own name with st-watch --name"
	case s.State == fleet.Broken && s.outcome.OnlyUnheard():
		return "see whether st-watch runs there; for a host that is gone, st-fleet forget " + s.ref + " HOST"
	case len(s.Hosts) == 0:
		return "name the Consul service with --service and --tag, and check that the token may read it and its nodes"
	case stalled:
		return repair + "; a deploy that stopped after its commit keeps its slot until a new one runs on that host"
	case lostBlocks:
		return repair + ", then free their slots with st-fleet resume " + s.ref
	case len(s.Blockers) > 0:
		return repair + ", or announce a manifest with a higher max_unavailable"
	case s.State == fleet.Halted && s.view.UnsettledOnce() != nil:
		return "see what the once hook has done, then run st-fleet resume " + s.ref + " --once=retry, or --once=done"
	case s.State == fleet.Halted:
		return "announce a fix, go back with st-fleet rollback " + s.ref + ", or go on with st-fleet resume " + s.ref
	case s.Paused:
		return "go on with st-fleet approve " + s.ref + "; --until paused ends the wait at a pause"
	case s.Expected == 0 && len(s.Held) > 0:
		return "let a host catch up with st-fleet unhold " + s.ref + " HOST"
	case s.State == fleet.Running && s.view.Announcement != nil && missing:
		return "check that the missing hosts watch " + carriers(s.view.Announcement) + ", and see their logs"
	}
	return ""
}

func (s *summary) has(match func(host) bool) bool { return slices.ContainsFunc(s.Hosts, match) }

// carriers names the key and the event of an announcement.
func carriers(an *fleet.Announcement) string {
	var names []string
	for _, t := range an.Triggers {
		if t.Source == job.ConsulKey {
			names = append(names, "the key "+t.Name)
		} else if t.Source == job.ChannelKey {
			names = append(names, "the channel")
		} else if t.Name != "" {
			names = append(names, "the event "+t.Name)
		}
	}
	return cmp.Or(strings.Join(names, " or "), "for releases")
}
