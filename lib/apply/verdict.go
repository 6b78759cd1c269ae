package apply

import (
	"fmt"

	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/job"
)

// verdict says in one line what became of a job, and in what state it leaves the host.
func verdict(rec *job.Record, r result) string {
	subject, dest := "the deploy", ""
	if rec.Release != "" {
		subject = "release " + rec.Name()
	}
	if rec.Manifest != nil {
		dest = rec.Manifest.Dest
	}
	switch counts := rec.Result; {
	case r.restarts && rec.Status == job.Deployed:
		return fmt.Sprintf("restarted %s in %.1fs", subject, counts.Seconds)
	case r.restarts:
		return "the restart of " + subject + " failed; no file was changed"
	case rec.Status == job.Deployed && dest == "":
		return fmt.Sprintf("ran the commands of %s in %.1fs", subject, counts.Seconds)
	case rec.Status == job.Deployed:
		return fmt.Sprintf("deployed %s to %s in %.1fs: %d added, %d changed, %d deleted, %d unchanged",
			subject, dest, counts.Seconds, counts.Added, counts.Changed, counts.Deleted, counts.Unchanged)
	case rec.Status == job.Planned && dest == "":
		return fmt.Sprintf("dry run of %s: it has only commands", subject)
	case rec.Status == job.Planned && !r.differs:
		return fmt.Sprintf("dry run: %s matches %s", dest, subject)
	case rec.Status == job.Planned:
		return fmt.Sprintf("dry run: %s differs from %s: %d to add, %d to change, %d to delete, %d unchanged",
			dest, subject, counts.Added, counts.Changed, counts.Deleted, counts.Unchanged)
	case rec.Status == job.RolledBack:
		return fmt.Sprintf("%s failed; rolled %s back to release %s", subject, dest, nameBeside(r.rollback.to, rec))
	case r.rollback != nil:
		return subject + " failed, and " + failedRollback(dest, nameBeside(r.rollback.to, rec), r)
	case r.progress == preparing:
		return fmt.Sprintf("%s failed in %s; nothing was changed", subject, rec.Error.Stage)
	case dest == "":
		return subject + " failed"
	default:
		return subject + " failed " + failedAt(dest, r)
	}
}

// nameBeside names an earlier release so that it cannot be taken for the job's.
func nameBeside(old state.Deploy, rec *job.Record) string {
	name := job.Record{Release: old.Release}
	if rec.ArchiveID != "" {
		name.ArchiveID = old.ArchiveID
	}
	return name.Name()
}

func failedRollback(dest, to string, r result) string {
	switch {
	case r.rollback.to.Seq == 0:
		return dest + " has no earlier good release to go back to"
	case r.rollback.restored:
		return fmt.Sprintf("so did the rollback: %s holds release %s again, but may not be serving", dest, to)
	case r.progress == committed && !r.rollback.begun:
		return fmt.Sprintf("so did the rollback to release %s: %s still holds the failed release", to, dest)
	default:
		return fmt.Sprintf("so did the rollback to release %s: %s may hold files of both", to, dest)
	}
}

func failedAt(dest string, r result) string {
	switch {
	case r.progress == committed:
		return "after its files were put in " + dest
	case r.staged.Link != "":
		return "after its pre hooks began; " + r.staged.Link + " was not switched"
	case r.progress == disrupting:
		return "after its pre hooks began; no file was synced to " + dest
	default:
		return "part-way; " + dest + " may hold files of two releases until the next deploy"
	}
}
