package status

import "github.com/stretcher/stretcher/lib/internal/command/screen"

// maxLabelled is how many releases besides the announced one have their labels shown.
const maxLabelled = 5

// printOtherLabels says what the hosts run that do not have the announced release.
func (s *summary) printOtherLabels(p *screen.Page) {
	others := s.hostsWhere(func(h host) bool { return h.Live != s.Release && len(h.Labels) > 0 })
	shown, rest := firstGroups(groupBy(others, func(h host) string { return h.Live }), maxLabelled)
	for _, hosts := range shown {
		p.Say(screen.Plain, "labels of "+hosts[0].Live+": "+hosts[0].Labels.String())
	}
	if len(rest) > 0 {
		p.Say(screen.Plain, "--json has the labels on "+some(rest))
	}
	if len(shown) > 0 {
		p.Gap()
	}
}
