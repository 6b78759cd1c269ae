package fleet

import (
	"cmp"
	"fmt"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/job"
)

// Zone is the count of one zone's hosts.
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
		z.Hosts++
		if h.Healthy() {
			z.Healthy++
		}
	}
	return zones
}

// ZoneLabel names a zone for a person.
func ZoneLabel(zone string) string { return cmp.Or(zone, "(none)") }

// zoneMinimum is how many hosts must stay healthy in a zone of this size.
func zoneMinimum(rule *job.Rollout, size int) int {
	if rule.MinHealthyPerZone != nil {
		return *rule.MinHealthyPerZone
	}
	return min(1, size-1)
}

// ReviewZones warns of what a rollout cannot promise for these hosts.
// The error is for a zone so small that none of its hosts could ever have a slot.
func ReviewZones(rule *job.Rollout, hosts []Host) (warnings []string, err error) {
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	for _, z := range Zones(hosts) {
		label, least := ZoneLabel(z.Name), zoneMinimum(rule, z.Hosts)
		if z.Name == "" {
			warn("hosts without the node metadata %q count as one zone, of %d", rule.ZoneKey, z.Hosts)
		}
		switch {
		case z.Hosts <= least && err == nil:
			err = fmt.Errorf("zone %s cannot keep min_healthy_per_zone %d during a deploy, as it has only %d",
				label, least, z.Hosts)
		case z.Hosts == 1 && rule.MinHealthyPerZone == nil:
			warn("zone %s has a single host, and will be empty while that deploys", label)
		}
	}
	return warnings, hint.With(err, "add a host to that zone, or lower or remove min_healthy_per_zone")
}
