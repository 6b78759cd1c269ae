package apply

import (
	"context"
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/escape"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/host/dest"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/job"
)

// dryRun says what a deploy would do. It takes no lock and writes nothing.
func (d *deploy) dryRun(ctx context.Context) error {
	if _, err := d.memory.load(nil); err != nil {
		return err
	}
	report, err := d.dest.Plan(ctx, dest.Request{Spare: d.memory.newerDeploys()})
	if err != nil {
		return err
	}
	m := d.rec.Manifest
	d.log.Warn(d.hooks.checkUsers(m)) // no error, since another user may run the deploy itself
	wouldRun(d.log, job.PreHooks, m.Commands.Hooks(job.PreHooks)...)
	d.changes.print(report)
	wouldRun(d.log, job.PostHooks, m.Commands.Hooks(job.PostHooks)...)
	if h := m.Health; h != nil && h.URL != "" {
		d.log.Infof("would check health: GET %s", h.URL)
	} else if h != nil {
		wouldRun(d.log, healthList, h.Hook())
	}
	wouldRun(d.log, job.SuccessHooks, m.Commands.Hooks(job.SuccessHooks)...)

	d.differs = slices.ContainsFunc(report.Changes, func(c tree.Change) bool { return c.Action != tree.Protect })
	d.rec.Status, d.rec.Result = job.Planned, countsOf(report)
	d.rec.Result.Seconds = secondsSince(d.started)
	return nil
}

func wouldRun(log *logging.Logger, list job.HookList, hooks ...job.Hook) {
	for _, h := range hooks {
		how := string(list)
		if h.Name != "" {
			how += ", " + h.Name
		}
		if h.Dir != "" {
			how += ", in " + h.Dir
		}
		if h.User != "" {
			how += ", as " + h.User
		}
		if h.Timeout != 0 {
			how += ", for at most " + h.Timeout.String()
		}
		if h.Once {
			how += ", once"
		}
		if h.Irreversible {
			how += ", irreversible"
		}
		log.InfoLines("would run (" + escape.Line(how) + "): " + strings.TrimSpace(h.Run))
	}
}
