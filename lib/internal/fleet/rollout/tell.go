package rollout

import (
	"context"

	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/job"
)

// Tell reports an outcome that was reached without the fleet: that of a rollback by hand, or
// that of a trigger which is now replayed, if the board missed it then. It never takes long.
func (p *Participant) Tell(ctx context.Context, status job.Status, replayed bool) {
	if m := p.Record.Manifest; m == nil || m.App == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, brief)
	defer cancel()
	if err := p.tell(ctx, status, replayed); err != nil {
		p.Log.Warnf("not reporting this deploy: %v", err)
	}
}

func (p *Participant) tell(ctx context.Context, status job.Status, replayed bool) error {
	before, err := p.connect(ctx)
	if err != nil {
		return err
	}
	report := fleet.Report{Release: p.Record.Release, Phase: fleet.Done, Status: status}
	if replayed {
		current, id, err := p.app.Join(ctx, p.Record)
		told := before.Phase == fleet.Done && (before.Announcement == id || before.Announcement == "")
		if err != nil || id != current.ID || told {
			return err
		}
		report.Announcement = id
		if before.Announcement == id {
			report.Population, report.Zone = before.Population, before.Zone
			report.Admitted, report.Canary, report.Excused = before.Admitted, before.Canary, before.Excused
		}
	}
	if status == job.Deployed {
		if err := p.service.undrain(ctx, p.service.instances); err != nil {
			return err
		}
	}
	if err := p.app.PutReport(ctx, p.service.node, report); err != nil || !replayed {
		return err
	}
	return p.conclude(ctx, report.Announcement)
}
