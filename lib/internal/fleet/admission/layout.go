package admission

import (
	"fmt"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/fleet/census"
	"github.com/stretcher/stretcher/lib/job"
)

// Review says what a rollout cannot promise for these hosts. The error is for a zone in which no host could ever go.
func Review(rule *job.Rollout, hosts []census.Host) (warnings []string, err error) {
	for _, z := range census.Zones(hosts) {
		label := census.ZoneLabel(z.Name)
		if z.Name == "" {
			warnings = append(warnings, fmt.Sprintf("hosts without the node metadata %q count as one zone, of %d", rule.ZoneKey, z.Hosts))
		}
		switch least := Minimum(rule, z.Hosts); {
		case z.Hosts <= least && err == nil:
			err = hint.With(fmt.Errorf("zone %s cannot keep min_healthy_per_zone %d during a deploy, as it has only %d", label, least, z.Hosts),
				"add a host to that zone, or lower or remove min_healthy_per_zone")
		case z.Hosts == 1 && rule.MinHealthyPerZone == nil:
			warnings = append(warnings, fmt.Sprintf("zone %s has a single host, and will be empty while that deploys", label))
		}
	}
	return warnings, err
}
