package rollout

import (
	"context"
	"reflect"

	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/job"
)

// Tell reports what is live after a deploy that belongs to no announcement, such as a rollback by hand.
// The host's report stays about its announcement, so that a failure goes on counting.
func (p *Participant) Tell(ctx context.Context) {
	p.briefly(ctx, func(ctx context.Context, before fleet.Report) error {
		r, rec := ended(before, p.Live()), p.Record
		if r.Announcement == "" {
			r.Release, r.Status, r.Error = rec.Release, rec.Status, ""
		} else if r.IsLive() && rec.Release == r.Release {
			r.Status, r.Error, r.Output, r.Held = rec.Status, "", "", false
		}
		if rec.Error != nil && !before.Failed() {
			r.Error = rec.Error.Message
		}
		return p.tell(ctx, r, rec.Status == job.Deployed)
	})
}

// Replayed reports what is live when a trigger comes again, and the
// status that the trigger had the first time, if the board missed it then.
func (p *Participant) Replayed(ctx context.Context, status job.Status) {
	p.briefly(ctx, func(ctx context.Context, before fleet.Report) error {
		current, id, err := p.app.Join(ctx, p.Record)
		if err != nil {
			return err
		}
		r := ended(before, p.Live())
		missed := id == current.ID && (before.Announcement != id || before.Phase != fleet.Done)
		if missed && before.Announcement != id {
			r = ended(p.newReport(id), *r.Live)
		}
		if missed {
			r.Status, r.Crashed, r.Held = status, false, false // its run had saved an outcome
		}
		if reflect.DeepEqual(r, before) {
			return nil
		}
		return p.tell(ctx, r, missed && r.Checked().Status == job.Deployed)
	})
}

// keepReport leaves an earlier run's report standing in place of this run's, and only corrects what is live.
func (p *Participant) keepReport(ctx context.Context, before fleet.Report) {
	p.reporter = nil
	if live := p.Live(); !live.Same(before.Running()) {
		ctx, cancel := context.WithTimeout(ctx, brief)
		defer cancel()
		p.Log.Warn(p.tell(ctx, ended(before, live), false))
	}
}

// Unloaded reports that the manifest of the job's trigger could not be loaded.
func (p *Participant) Unloaded(ctx context.Context) {
	p.briefly(ctx, func(ctx context.Context, r fleet.Report) error {
		r.Unloaded = &fleet.Unloaded{Trigger: fleet.TriggerOf(p.Record), Error: p.Record.Error.Message}
		return p.app.PutReport(ctx, p.service.node, ended(r, p.Live()))
	})
}

// AppOf returns the app that a trigger is for, as far as the board shows it, or "".
func AppOf(ctx context.Context, b fleet.Board, trigger job.Event) string {
	ctx, cancel := context.WithTimeout(ctx, brief)
	defer cancel()
	app, _ := board.FindApp(ctx, b, func(an *fleet.Announcement) bool {
		return an.Expects(trigger) || trigger.Source == job.ConsulKey && an.Key() == trigger.Name
	})
	return app
}

// briefly gives a report that nothing depends on a short time, and only warns if it fails.
func (p *Participant) briefly(ctx context.Context, report func(context.Context, fleet.Report) error) {
	if p.App == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, brief)
	defer cancel()
	before, err := p.connect(ctx)
	if err == nil {
		err = report(ctx, before)
	}
	if err != nil {
		p.Log.Warnf("not reporting this deploy: %v", err)
	}
}

// ended returns an earlier run's report with what is live now. The caller has the app's lock, so that run is over.
func ended(r fleet.Report, live fleet.Live) fleet.Report {
	r.Crashed = r.Crashed || r.UsesSlot() && !r.Excused && !r.Failed()
	r.Live, r.Phase, r.Lease = &live, fleet.Done, ""
	r.Slot, r.Offered, r.Committing = false, false, false
	return r
}

func (p *Participant) tell(ctx context.Context, r fleet.Report, proven bool) error {
	if proven {
		if err := p.service.undrain(ctx, p.service.instances); err != nil {
			return err
		}
	}
	if err := p.app.PutReport(ctx, p.service.node, r); err != nil || r.Announcement == "" {
		return err
	}
	return conclude(ctx, p.app, r.Announcement)
}
