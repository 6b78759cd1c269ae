package rollout

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/job"
)

// service owns this host's instances of the app: it reads their checks, and drains them.
type service struct {
	cluster    fleet.Cluster
	log        *logging.Logger
	node       string
	population fleet.Population
	health     *job.Health // the manifest's, whose timeout also limits the checks

	instances []string // the IDs of all that this run has seen, sorted
	drained   []string // those that this run has put in maintenance mode
}

// findInstances adds the instances that are registered now, and reports whether there are any.
func (s *service) findInstances(ctx context.Context) (registered bool, err error) {
	present, err := s.cluster.LocalInstances(ctx, s.population)
	s.instances = slices.Compact(slices.Sorted(slices.Values(slices.Concat(present, s.instances))))
	return len(present) > 0, err
}

// own keeps the checks of this host's instances, maintenance modes included, and sorts them.
func (s *service) own(checks []fleet.Check) []fleet.Check {
	checks = slices.DeleteFunc(checks, func(c fleet.Check) bool { return !slices.Contains(s.instances, c.Instance) })
	slices.SortFunc(checks, func(a, b fleet.Check) int { return strings.Compare(a.ID, b.ID) })
	return checks
}

func (s *service) checks(ctx context.Context) ([]fleet.Check, error) {
	checks, err := s.cluster.LocalChecks(ctx)
	return s.own(checks), err
}

// isServing reports whether the host's own checks show that it is serving. One that has no check cannot show it.
func (s *service) isServing(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, brief)
	defer cancel()
	checks, err := s.checks(ctx)
	fails := func(c fleet.Check) bool { return c.Status != fleet.Passing }
	return err == nil && len(checks) > 0 && !slices.ContainsFunc(checks, fails)
}

// drain puts the instances in maintenance mode. One that is already set is left as it is.
func (s *service) drain(ctx context.Context, release string) error {
	checks, err := s.checks(ctx)
	if err != nil {
		return err
	}
	for _, id := range s.instances {
		inMaintenance := func(c fleet.Check) bool { return c.Instance == id && c.Kind == fleet.Maintenance }
		if slices.ContainsFunc(checks, inMaintenance) {
			continue
		}
		s.drained = append(s.drained, id)
		if err := s.cluster.Drain(ctx, id, fleet.DrainReason+"deploying release "+release); err != nil {
			return err
		}
	}
	return nil
}

// undrain knows this toolkit's maintenance mode by its reason, so it can
// also lift one that a crash or a failed deploy has left on these instances.
func (s *service) undrain(ctx context.Context, instances []string) error {
	if len(instances) == 0 {
		return nil
	}
	checks, err := s.checks(ctx)
	for _, c := range checks {
		if err == nil && c.IsDrain() && slices.Contains(instances, c.Instance) {
			err = s.cluster.Undrain(ctx, c.Instance)
		}
	}
	return err
}

// awaitRegistry gives the agent a moment to pass on what it knows of this host's checks.
// The next slot is granted by what the registry says, so that must not lag when this one is freed.
func (s *service) awaitRegistry(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for wait := 10 * time.Millisecond; ; wait = min(2*wait, time.Second) {
		agrees, err := s.registryAgrees(ctx)
		if agrees || errors.Is(err, fleet.ErrDenied) || pause.For(ctx, wait) != nil {
			return
		}
	}
}

func (s *service) registryAgrees(ctx context.Context) (bool, error) {
	local, err := s.checks(ctx)
	if err != nil {
		return false, err
	}
	listed, err := s.cluster.NodeChecks(ctx, s.node)
	same := func(a, b fleet.Check) bool { return a.ID == b.ID && a.Status == b.Status }
	return err == nil && slices.EqualFunc(local, s.own(listed), same), err
}
