package apply

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/job"
)

// rehearse says what a deploy would do. It takes no lock and writes nothing.
func (d *deploy) rehearse(ctx context.Context) error {
	if d.byHand() && d.dest() != "" {
		if err := errors.Join(d.loadHistory(), d.spareLater()); err != nil {
			return err
		}
	}
	report, err := d.files.plan(ctx)
	if err != nil {
		return err
	}
	m := d.rec.Manifest
	d.announce("pre", m.Commands.Pre...)
	d.report(report)
	d.announce("post", m.Commands.Post...)
	if h := m.Health; h != nil && h.URL != "" {
		d.log.Infof("would check health: GET %s", h.URL)
	} else if h != nil {
		d.announce("health", h.Command)
	}
	d.announce("success", m.Commands.Success...)

	d.differs = slices.ContainsFunc(report.Changes, func(c tree.Change) bool { return c.Action != tree.Protect })
	d.rec.Status, d.rec.Result.Seconds = job.Planned, d.seconds()
	return nil
}

func (d *deploy) announce(list string, commands ...string) {
	for _, command := range commands {
		d.log.Infof("would run (%s): %s", list, strings.ReplaceAll(strings.TrimSpace(command), "\n", "\n    "))
	}
}
