package fetch

import (
	"context"
	"fmt"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/internal/fleet/consul"
	"github.com/stretcher/stretcher/lib/internal/host/dest"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/job"
)

// avoidHalted turns the job of an empty host from a halted release to the last
// one that completed. Any other host just keeps what it has, which st-apply sees to.
func (f *fetcher) avoidHalted(ctx context.Context, rec *job.Record, m *job.Manifest) (*job.Manifest, error) {
	if m.Rollout == nil || !dest.Empty(m) {
		return m, nil
	}
	good, err := fallback(ctx, m.App, rec)
	if err != nil || good == nil { // st-apply deploys nothing while it cannot ask Consul
		return m, nil
	}
	f.log.Warnf("release %s is halted, so this empty host takes %s, the last that completed", rec.Release, good.Release)
	data, err := f.download(ctx, good.ManifestURL)
	if err != nil {
		return nil, err
	}
	if manifest.Release(data) != good.Release {
		return nil, hint.With(fmt.Errorf("%s no longer holds release %s", good.ManifestURL, good.Release),
			"announce manifests by names that never change, as st-push does")
	}
	rec.InsteadOf, rec.Release, rec.ManifestURL = rec.Release, good.Release, good.ManifestURL
	return f.resolve(data)
}

// fallback returns nil unless the job's own announcement is halted and an earlier release has completed.
func fallback(ctx context.Context, name string, rec *job.Record) (*board.Completion, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	client, err := consul.Connect()
	if err != nil {
		return nil, err
	}
	app := board.On(client, name)
	v, err := app.View(ctx, fleet.Population{})
	if err != nil || v.Announcement == nil || !v.Announcement.Concerns(rec) || v.Outcome("").Verdict != fleet.Halted {
		return nil, err
	}
	completed, err := app.Completed(ctx)
	if len(completed) == 0 {
		return nil, err
	}
	return &completed[len(completed)-1], nil
}
