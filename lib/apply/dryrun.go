package apply

import (
	"context"
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/host/dest"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/job"
)

// dryRun says what a deploy would do. It takes no lock and writes nothing.
func (d *deploy) dryRun(ctx context.Context) error {
	if err := d.memory.load(nil); err != nil {
		return err
	}
	report, err := d.dest.Plan(ctx, dest.Request{Spare: d.memory.newerDeploys()})
	if err != nil {
		return err
	}
	m := d.rec.Manifest
	wouldRun(d.log, "pre", m.Commands.Pre...)
	d.changes.print(report)
	wouldRun(d.log, "post", m.Commands.Post...)
	if h := m.Health; h != nil && h.URL != "" {
		d.log.Infof("would check health: GET %s", h.URL)
	} else if h != nil {
		wouldRun(d.log, "health", h.Command)
	}
	wouldRun(d.log, "success", m.Commands.Success...)

	d.differs = slices.ContainsFunc(report.Changes, func(c tree.Change) bool { return c.Action != tree.Protect })
	d.rec.Status, d.rec.Result = job.Planned, countsOf(report)
	d.rec.Result.Seconds = secondsSince(d.started)
	return nil
}

func wouldRun(log *logging.Logger, list string, commands ...string) {
	for _, command := range commands {
		log.Infof("would run (%s): %s", list, strings.ReplaceAll(strings.TrimSpace(command), "\n", "\n    "))
	}
}
