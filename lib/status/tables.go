package status

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/screen"
	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/internal/fleet"
)

// maxRows is the longest table in which equal rows are not folded.
const maxRows = 20

// several stands in a folded row for a cell in which its hosts differ.
const several = "*"

func (s *summary) zoneTable() screen.Table {
	t := screen.Table{Heading: []string{"ZONE", "HOSTS", "HEALTHY", "UPDATED", "IN PROGRESS", "FAILED"}}
	groups := groupBy(s.Zones, func(z zone) zone {
		if len(s.Zones) > maxRows {
			z.Zone = ""
		}
		return z
	})
	for _, zones := range groups {
		z := zones[0]
		row := screen.Row{Cells: []string{fleet.ZoneLabel(z.Zone)}}
		if len(zones) > 1 {
			row.Cells[0] = fmt.Sprintf("each of %d", len(zones))
		}
		for _, n := range []int{z.Hosts, z.Healthy, z.Updated, z.InProgress, z.Failed} {
			row.Cells = append(row.Cells, strconv.Itoa(n))
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

// urgency orders the hosts: those that need a person come first.
type urgency int

const (
	failed  urgency = iota
	stuck           // silent or unhealthy
	held            // on purpose
	working         // in the midst of its deploy
	queued
	fine
)

func (h host) urgency() urgency {
	switch {
	case h.State.Bad() || h.State == fleet.Skipped || h.State == fleet.State(fleet.RollingBack):
		return failed
	case h.State == fleet.Held:
		return held
	case h.State.Busy() && h.Slot:
		return working
	case h.State == fleet.Missing || h.State.Awaited() && h.Health != "healthy":
		return stuck
	case h.State == fleet.Updated:
		return fine
	default:
		return queued
	}
}

func (h host) tone() screen.Tone {
	tones := map[urgency]screen.Tone{
		failed: screen.Bad, stuck: screen.Attention, held: screen.Attention, fine: screen.Good,
	}
	return tones[h.urgency()]
}

func (h host) remark() string {
	var notes []string
	if h.Canary {
		notes = append(notes, "canary")
	}
	if h.Slot && h.State != fleet.Lost {
		notes = append(notes, "holds a slot")
	}
	if h.Detail != "" {
		notes = append(notes, h.Detail)
	}
	return strings.Join(notes, "; ")
}

func (s *summary) hostTable() screen.Table {
	t := screen.Table{Heading: []string{"ZONE", "HOST", "HEALTH", "STATE", "LIVE", "ARCHIVE"}, Remarks: "DETAIL"}
	for _, hosts := range s.foldedHosts() {
		t.Rows = append(t.Rows, hostRow(hosts))
	}
	if !t.Fits() && !s.archivesDiffer() { // whole names matter more
		last := len(t.Heading) - 1
		t.Heading = t.Heading[:last]
		for i := range t.Rows {
			t.Rows[i].Cells = t.Rows[i].Cells[:last]
		}
	}
	return t
}

// archivesDiffer reports whether two hosts run the same release from different archives.
func (s *summary) archivesDiffer() bool {
	known := s.hostsWhere(func(h host) bool { return h.Archive != "" })
	releases := groupBy(known, func(h host) string { return h.Live })
	return len(groupBy(known, func(h host) [2]string { return [2]string{h.Live, h.Archive} })) > len(releases)
}

// foldedHosts returns the hosts of each row. Where even the different rows are too many, their details are ignored.
func (s *summary) foldedHosts() [][]host {
	hosts := slices.Clone(s.Hosts)
	slices.SortStableFunc(hosts, func(a, b host) int { return cmp.Compare(a.urgency(), b.urgency()) })
	if len(hosts) <= maxRows {
		return slices.Collect(slices.Chunk(hosts, 1))
	}
	type likeness struct {
		urgency               urgency
		state                 fleet.State
		health, live, archive string
	}
	alike := groupBy(hosts, func(h host) likeness {
		return likeness{h.urgency(), h.State, h.Health, h.Live, h.Archive}
	})
	var rows [][]host
	for _, group := range alike {
		equal, rest := firstGroups(groupBy(group, host.remark), maxRows/2)
		rows = append(rows, equal...)
		if len(rest) > 0 {
			rows = append(rows, rest)
		}
	}
	return rows
}

// hostRow describes hosts in the same state. It names every one that has failed or is held.
func hostRow(hosts []host) screen.Row {
	h := hosts[0]
	zone, name := fleet.ZoneLabel(h.Zone), h.Host
	row := screen.Row{Tone: h.tone(), Remark: h.remark(), Name: h.Host}
	if len(hosts) > 1 {
		name, row.Below = fmt.Sprintf("%d hosts", len(hosts)), some(hosts)
		if h.urgency() == failed || h.urgency() == held {
			row.Below = strings.Join(names(hosts), ", ")
		}
	}
	if slices.ContainsFunc(hosts, func(other host) bool { return other.Zone != h.Zone }) {
		zone = several
	}
	if slices.ContainsFunc(hosts, func(other host) bool { return other.remark() != h.remark() }) {
		row.Remark = "the details differ; --json has them"
	}
	row.Cells = []string{zone, name, h.Health, string(h.State), cmp.Or(h.Live, "-"), cmp.Or(h.Archive, "-")}
	return row
}

// groupBy puts the items with equal keys together, and keeps their order.
func groupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, item := range items {
		at, seen := index[key(item)]
		if !seen {
			at, index[key(item)] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[at] = append(groups[at], item)
	}
	return groups
}

// firstGroups returns the largest few groups, and the hosts of the others.
func firstGroups(groups [][]host, most int) (first [][]host, rest []host) {
	slices.SortStableFunc(groups, func(a, b []host) int { return cmp.Compare(len(b), len(a)) })
	n := min(most, len(groups))
	return groups[:n], slices.Concat(groups[n:]...)
}

func names(hosts []host) []string {
	var all []string
	for _, h := range hosts {
		all = append(all, h.Host)
	}
	return all
}

func some(hosts []host) string { return table.Some(names(hosts)) }
