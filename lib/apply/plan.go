package apply

import (
	"context"

	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/host/dest"
)

// plan says what the staged release would change, or returns nil if that cannot be told.
func (d *deploy) plan(ctx context.Context) *fleet.Plan {
	report, err := d.dest.Compare(ctx, dest.Request{Spare: d.memory.newerDeploys()})
	if err != nil {
		d.log.Warnf("cannot tell what the release would change: %v", err)
		return nil
	}
	return &fleet.Plan{Added: report.Added, Changed: report.Changed, Deleted: report.Deleted}
}
