package apply

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/internal/release/exclude"
	"github.com/stretcher/stretcher/lib/job"
)

// byHand reports a job from st-history: the way out in an emergency, which waits for no one.
func (d *deploy) byHand() bool { return d.rec.Event != nil && d.rec.Event.Source == job.History }

// origin reports whether the job is a step back, by hand or with the fleet, and returns
// the Seq of the deploy that it goes back to. That is 0 if this host never had the release.
func (d *deploy) origin() (seq int, back bool) {
	var to state.Deploy
	switch {
	case d.byHand():
		to, _ = d.history.Last(func(old state.Deploy) bool { return strconv.Itoa(old.Seq) == d.rec.Event.ID })
	case d.member.IsRollback():
		to, _ = d.history.Last(func(old state.Deploy) bool { return old.Good() && old.Release == d.rec.Release })
	default:
		return 0, false
	}
	return cmp.Or(to.Origin, to.Seq), true
}

// spareLater has a step back keep what later releases exclude: by now that may be data.
func (d *deploy) spareLater() error {
	origin, back := d.origin()
	s, ok := d.files.(*synced)
	if !back || !ok || s.spec.Whole {
		return nil
	}
	for _, later := range d.history.History {
		if later.Seq <= origin || later.Protects == nil {
			continue
		}
		rules, _, err := exclude.New(nil, later.Protects)
		if err != nil {
			return fmt.Errorf("read the excludes of release %s: %w", later.Release, err)
		}
		s.spec.Spare = append(s.spec.Spare, rules)
	}
	return nil
}
