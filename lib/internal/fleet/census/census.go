// Package census counts the hosts of a Consul service by zone. Rollouts,
// st-status and st-spread all count through it, so they agree.
package census

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/consul/api"
)

// DrainReason starts the reason of every maintenance mode that this toolkit sets.
const DrainReason = "stretcher: "

// Population says which instances count.
type Population struct {
	Service string
	Tag     string // if set, only instances that have it
	ZoneKey string // of the node's metadata
}

// String names the population for a person.
func (p Population) String() string {
	if p.Tag != "" {
		return "service " + p.Service + " with tag " + p.Tag
	}
	return "service " + p.Service
}

// Includes compares names and tags in any letter case, as Consul does.
func (p Population) Includes(s *api.AgentService) bool {
	return s != nil && strings.EqualFold(s.Service, p.Service) &&
		(p.Tag == "" || slices.ContainsFunc(s.Tags, func(tag string) bool { return strings.EqualFold(tag, p.Tag) }))
}

// Host is a node with instances of the population. A deploy disrupts all of them, so they count as one.
type Host struct {
	Node string
	Zone string // "" groups the hosts that have none
	Tags []string

	Failing bool // a check does not pass, or this toolkit has drained it
	Parked  bool // in a maintenance mode that someone else has set
	Dead    bool // its agent is unreachable
}

// Healthy reports whether Consul sends the host traffic: every check passes.
func (h Host) Healthy() bool { return !h.Failing && !h.Parked }

// Health is one word for the host's condition.
func (h Host) Health() string {
	switch {
	case h.Dead:
		return "dead"
	case h.Failing:
		return "failing"
	case h.Parked:
		return "maintenance"
	default:
		return "healthy"
	}
}

// IsMaintenance reports whether a check stands for a maintenance mode.
func IsMaintenance(checkID string) bool {
	return checkID == api.NodeMaint || strings.HasPrefix(checkID, api.ServiceMaintPrefix)
}

// Hosts returns the population's hosts in a reply of /v1/health/service, by zone and name.
func (p Population) Hosts(entries []*api.ServiceEntry) []Host {
	byNode := map[string]Host{}
	for _, e := range entries {
		if e == nil || e.Node == nil || !p.Includes(e.Service) {
			continue
		}
		h := byNode[e.Node.Node]
		h.Node, h.Zone = e.Node.Node, e.Node.Meta[p.ZoneKey]
		h.Tags = slices.Compact(slices.Sorted(slices.Values(append(h.Tags, e.Service.Tags...))))
		for _, c := range e.Checks {
			switch {
			case c == nil || c.Status == api.HealthPassing:
			case IsMaintenance(c.CheckID) && !strings.HasPrefix(c.Notes, DrainReason):
				h.Parked = true
			default:
				h.Failing, h.Dead = true, h.Dead || c.CheckID == "serfHealth"
			}
		}
		byNode[h.Node] = h
	}
	return slices.SortedFunc(maps.Values(byNode), func(a, b Host) int {
		return cmp.Or(cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.Node, b.Node))
	})
}

// Zone is the count of one zone.
type Zone struct {
	Name           string
	Hosts, Healthy int
}

// Zones counts hosts that are sorted by zone.
func Zones(hosts []Host) []Zone {
	var zones []Zone
	for _, h := range hosts {
		if len(zones) == 0 || zones[len(zones)-1].Name != h.Zone {
			zones = append(zones, Zone{Name: h.Zone})
		}
		z := &zones[len(zones)-1]
		if z.Hosts++; h.Healthy() {
			z.Healthy++
		}
	}
	return zones
}

// ZoneLabel names a zone for a person.
func ZoneLabel(zone string) string { return cmp.Or(zone, "(none)") }

// Some lists a few names, and counts the rest.
func Some(names []string) string {
	const most = 8
	if len(names) > most {
		return strings.Join(names[:most], ", ") + " and " + strconv.Itoa(len(names)-most) + " more"
	}
	return strings.Join(names, ", ")
}
