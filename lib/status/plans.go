package status

import (
	"fmt"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/screen"
	"github.com/stretcher/stretcher/lib/internal/fleet"
)

// maxPlans is how many different plans are shown, and how many different drifts.
const maxPlans = 5

// printPlans says what a paused release would change. Hosts with the same change share a paragraph.
func (s *summary) printPlans(p *screen.Page) {
	if !s.view.StartsPaused() {
		return
	}
	planned := s.hostsWhere(func(h host) bool { return h.Plan != nil })
	shown, rest := firstGroups(groupBy(planned, func(h host) string { return h.Plan.Digest }), maxPlans)
	for _, hosts := range shown {
		plan := hosts[0].Plan
		counts := fmt.Sprintf("%d added, %d changed, %d deleted", plan.Added, plan.Changed, plan.Deleted)
		if plan.Len()+plan.Added+plan.Changed+plan.Deleted == 0 {
			counts = "no file"
		}
		p.Say(screen.Plain, "would change on "+some(hosts)+": "+counts)
		printListing(p, plan.Listing, nil)
	}
	if len(rest) > 0 {
		p.Say(screen.Plain, "--json has the changes on "+some(rest))
	}
	silent := s.hostsWhere(func(h host) bool { return h.State == fleet.State(fleet.Staged) && h.Plan == nil })
	if len(silent) > 0 {
		p.Say(screen.Attention, "changes unknown on "+some(silent)+": see the log there")
	}
	p.Gap()
	s.printDrift(p)
	p.Gap()
}

func (s *summary) printDrift(p *screen.Page) {
	drifted := s.hostsWhere(func(h host) bool { return h.Plan != nil && h.Plan.Drift.Len() > 0 })
	shown, rest := firstGroups(groupBy(drifted, func(h host) string { return h.Plan.Drift.Digest }), maxPlans)
	for _, hosts := range shown {
		p.Say(screen.Attention, "drift on "+some(hosts)+": the release would undo these local changes")
		printListing(p, hosts[0].Plan.Drift, driftWords)
	}
	if len(rest) > 0 {
		p.Say(screen.Attention, "drift on "+some(rest)+": --json has the paths")
	}
	unknown := s.hostsWhere(func(h host) bool { return h.Plan != nil && h.Plan.DriftUnknown != "" })
	shown, rest = firstGroups(groupBy(unknown, func(h host) string { return h.Plan.DriftUnknown }), maxPlans)
	for _, hosts := range shown {
		p.Say(screen.Attention, "drift unknown on "+some(hosts)+": "+hosts[0].Plan.DriftUnknown)
	}
	if len(rest) > 0 {
		p.Say(screen.Attention, "drift unknown on "+some(rest)+": --json says why")
	}
}

// driftWords replace the signs of a drift, which would read as what the release does.
var driftWords = map[string]string{"+": "added:  ", "~": "edited: ", "-": "removed:"}

func printListing(p *screen.Page, l fleet.Listing, words map[string]string) {
	for _, path := range l.Paths {
		if sign, name, _ := strings.Cut(path, " "); words[sign] != "" {
			path = words[sign] + " " + name
		}
		p.Note(screen.Plain, path)
	}
	if l.More > 0 {
		p.Note(screen.Plain, fmt.Sprintf("and %d more", l.More))
	}
}
