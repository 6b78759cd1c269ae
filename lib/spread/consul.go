package spread

import (
	"bufio"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/spread/internal/audit"
)

const emptyZone audit.Kind = "empty-zone"

// service is the audit of one Consul service.
type service struct {
	fleet.Population
	hosts    []fleet.Host
	zones    []fleet.Zone
	findings []audit.Finding
}

func reportServices(out *bufio.Writer, instances []fleet.Instance, o Options, log *logging.Logger) (totals, error) {
	v := totals{noun: "service"}
	if o.Plan || len(o.Namespace)+len(o.Ignore) > 0 {
		log.Warnf("--plan, --namespace and --ignore apply only to Kubernetes")
	}
	byName := map[string][]fleet.Instance{}
	for _, e := range instances {
		name := strings.ToLower(e.Service)
		byName[name] = append(byName[name], e)
	}
	bySeverity := map[audit.Severity][]service{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		s, err := auditService(byName[name], o)
		if err != nil {
			return v, err
		}
		worst := audit.Worst(s.findings)
		v.add(worst)
		bySeverity[worst] = append(bySeverity[worst], s)
	}
	for _, s := range slices.Concat(bySeverity[audit.Fault], bySeverity[audit.Risk], bySeverity[""]) {
		if err := s.print(out, o); err != nil {
			return v, fmt.Errorf("write the report: %w", err)
		}
	}
	return v, nil
}

func auditService(instances []fleet.Instance, o Options) (service, error) {
	population := fleet.Population{Service: instances[0].Service, Tag: o.Tag, ZoneKey: o.ZoneKey}
	s := service{Population: population, findings: []audit.Finding{}}
	s.hosts = s.Hosts(instances)
	s.zones = fleet.Zones(s.hosts)
	switch {
	case len(s.hosts) == 0:
		return s, hint.With(fmt.Errorf("the input has no instance of %s", s.Population), "check --tag, or leave it out")
	case len(s.zones) == 1 && s.zones[0].Name == "":
		return s, hint.With(fmt.Errorf("no node of %s has the metadata %q", s.Population, o.ZoneKey),
			"give the key that names the zone with --zone-key")
	}
	add := func(kind audit.Kind, severity audit.Severity, format string, args ...any) {
		finding := audit.Finding{Kind: kind, Severity: severity, Message: fmt.Sprintf(format, args...)}
		s.findings = append(s.findings, finding)
	}
	var empty []string
	least, most := s.zones[0].Healthy, 0
	for _, z := range s.zones {
		least, most = min(least, z.Healthy), max(most, z.Healthy)
		if z.Healthy == 0 {
			empty = append(empty, fleet.ZoneLabel(z.Name))
		}
	}
	if empty != nil {
		add(emptyZone, audit.Fault, "no healthy instance in %s %s", o.ZoneKey, table.Some(empty))
	}
	if untagged := s.untaggedZones(instances); untagged != nil {
		add(emptyZone, audit.Risk, "no instance has the tag %s in %s %s, where the service has others",
			o.Tag, o.ZoneKey, table.Some(untagged))
	}
	if most-least > o.MaxSkew {
		add(audit.Skewed, audit.Fault, "healthy hosts are at skew %d, over --max-skew %d", most-least, o.MaxSkew)
	}
	if sets := tagSets(instances); o.Tag == "" && len(sets) > 1 {
		add(audit.Pooled, audit.Risk, "the instances differ in their tags: %s; "+
			"if several things share this name, count each with --tag", table.Some(sets))
	}
	return s, nil
}

// untaggedZones are those that the tag leaves out, and that a rollout therefore does not see.
func (s service) untaggedZones(instances []fleet.Instance) (names []string) {
	whole := s.Population
	whole.Tag = ""
	for _, z := range fleet.Zones(whole.Hosts(instances)) {
		tagged := slices.ContainsFunc(s.zones, func(other fleet.Zone) bool { return other.Name == z.Name })
		if z.Name != "" && !tagged {
			names = append(names, z.Name)
		}
	}
	return names
}

// tagSets lists the different sets of tags, each with its number of instances.
func tagSets(instances []fleet.Instance) []string {
	counts := map[string]int{}
	for _, e := range instances {
		var tags []string
		for _, tag := range e.Tags {
			tags = append(tags, strings.ToLower(tag))
		}
		slices.Sort(tags)
		counts[cmp.Or(strings.Join(slices.Compact(tags), "+"), "no tag")]++
	}
	var sets []string
	for _, set := range slices.Sorted(maps.Keys(counts)) {
		sets = append(sets, fmt.Sprintf("%s (%d)", set, counts[set]))
	}
	return sets
}

func (s service) print(out *bufio.Writer, o Options) error {
	if o.JSON {
		healthy := map[string]int{}
		for _, z := range s.zones {
			healthy[fleet.ZoneLabel(z.Name)] = z.Healthy
		}
		return line{
			Workload: s.Service, Kind: "ConsulService", TopologyKey: s.ZoneKey, MaxSkew: o.MaxSkew,
			Own: healthy, Counted: healthy, Findings: s.findings,
		}.print(out)
	}
	say(out, "%s %s, by %s", heading(audit.Worst(s.findings)), s.Population, s.ZoneKey)
	rows := table.New("ZONE", "HOSTS", "HEALTHY", "NOT HEALTHY")
	for _, z := range s.zones {
		var down []string
		for _, h := range s.hosts {
			if h.Zone == z.Name && !h.Healthy() {
				down = append(down, h.Node+" ("+h.Health()+")")
			}
		}
		rows.Add(fleet.ZoneLabel(z.Name), strconv.Itoa(z.Hosts), strconv.Itoa(z.Healthy), table.Some(down))
	}
	err := rows.Write(out, "    ")
	printFindings(out, s.findings)
	return err
}
