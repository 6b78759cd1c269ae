package apply

import (
	"context"

	"github.com/stretcher/stretcher/lib/internal/command/record"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/job"
)

// failEarly fails a job that has not got as far as joining the fleet.
func (d *deploy) failEarly(ctx context.Context, err error) {
	record.Fail(d.rec, d.log, err)
	d.reportFailure(ctx)
}

// inherit takes over a job that an earlier command has failed. If its trigger is a
// replay there was nothing to do, whatever has become of its files since.
func (d *deploy) inherit(ctx context.Context) {
	if d.rec.Error == nil {
		d.rec.Error = &job.Error{Stage: "an earlier stage", Message: "no reason given"}
	}
	if d.memory.dir.Path != "" {
		_, err := d.memory.skipIfHandled()
		if err == nil && d.rec.Status != job.Skipped {
			_, _ = d.memory.load(nil) // only for the failure hooks' environment
		}
	}
	if d.rec.Status == job.Skipped {
		d.rec.Error = nil
		return
	}
	d.reportFailure(ctx)
}

// reportFailure keeps quiet while another run has the app's lock, since the report would replace that run's slot.
func (d *deploy) reportFailure(ctx context.Context) {
	unloaded := d.rec.Manifest == nil
	if !d.intent.announced() || unloaded && !fleet.Identified(fleet.TriggerOf(d.rec)) {
		return
	}
	if unloaded && d.fleet.app() == "" {
		d.fleet.reportAs(findApp(ctx, d.rec.Event))
	}
	if app := d.fleet.app(); app != "" && d.locks.tryApp(ctx, app) {
		d.fleet.failed(ctx)
	}
}
