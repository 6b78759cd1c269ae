package operator

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/consul"
)

// widened matches a filter that withIDs has made, and captures the one that the user gave.
var widened = regexp.MustCompile(`(?s)^\(\?:(.*)\)\|\^\(\?P<id>.*\)\$$`)

func withIDs(filter string, ids []string) string {
	var quoted []string
	for _, id := range ids {
		quoted = append(quoted, regexp.QuoteMeta(id))
	}
	return "(?:" + filter + ")|^(?P<id>" + strings.Join(quoted, "|") + ")$"
}

// withoutIDs undoes withIDs, so that a rollback goes to the instances that exist by then.
func withoutIDs(filter string) string { return widened.ReplaceAllString(filter, "$1") }

// widenService makes --service match names. Consul matches it against the IDs of instances,
// so the IDs of the services that it names are added to it, where it does not match them already.
func (op *Operator) widenService(ctx context.Context, client *consul.Client) error {
	if op.Event == "" || op.Service == "" {
		return nil
	}
	filter, err := regexp.Compile(op.Service)
	if err != nil {
		return fmt.Errorf("filter of the event: %w", err)
	}
	named, err := instancesOf(ctx, client, filter.MatchString)
	if err != nil {
		op.Log.Warnf("--service matches only the IDs of instances, not their names: %v", err)
		return nil
	}
	var ids []string
	for _, instance := range named {
		if !filter.MatchString(instance.ID) {
			ids = append(ids, instance.ID)
		}
	}
	if len(named) > 0 && len(ids) == 0 {
		return nil
	}
	others, err := instancesOf(ctx, client, func(name string) bool { return !filter.MatchString(name) })
	if err != nil {
		op.Log.Warnf("--service matches only the IDs of instances, not their names: %v", err)
		return nil
	}
	if len(named) > 0 {
		return op.addIDs(slices.Compact(slices.Sorted(slices.Values(ids))), others)
	}
	if !slices.ContainsFunc(others, func(i fleet.Instance) bool { return filter.MatchString(i.ID) }) {
		op.Log.Warnf("--service %s matches no service that the token may read", op.Service)
	}
	return nil
}

// addIDs refuses an ID that an instance of another service has too, since the event would reach its node.
func (op *Operator) addIDs(ids []string, others []fleet.Instance) error {
	const remedy = "Consul filters an event by the IDs of instances; choose the hosts with --node, or announce by --key"
	for _, other := range others {
		if slices.Contains(ids, other.ID) {
			return hint.With(fmt.Errorf("--service %s would also reach %s, whose service %s has the same ID, %s",
				op.Service, other.Node, other.Service, other.ID), remedy)
		}
	}
	given := op.Service
	op.Service = withIDs(given, ids)
	if !op.event().Fits() {
		return hint.With(fmt.Errorf("the IDs that --service %s stands for do not fit in an event", given), remedy)
	}
	return nil
}

// instancesOf returns the instances of the services whose names match.
func instancesOf(ctx context.Context, client *consul.Client, match func(string) bool) ([]fleet.Instance, error) {
	names, err := client.Services(ctx)
	if err != nil {
		return nil, err
	}
	var all []fleet.Instance
	for _, name := range names {
		if !match(name) {
			continue
		}
		instances, _, err := client.Instances(ctx, fleet.Population{Service: name})
		if err != nil {
			return nil, err
		}
		all = append(all, instances...)
	}
	return all, nil
}
