package apply

import "github.com/stretcher/stretcher/lib/job"

// intent is what a job asks of this host. It is worked out once, and no later step reads a flag for it.
type intent struct {
	kind   kind
	target string // in a rollback by hand, the number of the deploy to go back to
	forced bool   // deploy even if the trigger is a replay, or late
	dryRun bool
}

type kind int

const (
	forward kind = iota
	// rollbackByHand is a job from st-history. It is the way out in an emergency, and waits for no one.
	rollbackByHand
	rollbackOfFleet
)

func intentOf(rec *job.Record, o Options) intent {
	i := intent{forced: o.Force, dryRun: o.DryRun}
	if rec.Event != nil && rec.Event.Source == job.History {
		i.kind, i.target = rollbackByHand, rec.Event.ID
	}
	return i
}

// remembered reports whether the job's trigger is one that a host handles only once.
func (i intent) remembered() bool { return i.kind != rollbackByHand && !i.dryRun }

// mayRollBack is false for someone who goes back by hand: they are
// escaping the very release that an automatic rollback would restore.
func (i intent) mayRollBack(m *job.Manifest) bool {
	return m.Rollback == job.RollbackAuto && i.kind != rollbackByHand
}
