package apply

import (
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/job"
)

// changeList prints the paths that a deploy changes.
type changeList struct {
	log   *logging.Logger
	level int // 0 lists none, 1 those that change, and 2 also those that are protected
}

func (l changeList) print(r tree.Report) {
	for _, warning := range r.Warnings {
		l.log.Warnf("%s", warning)
	}
	if l.level == 0 {
		return
	}
	out := l.log.Output("changes")
	var lines []byte
	for i, change := range r.Changes {
		if change.Action != tree.Protect || l.level > 1 {
			lines = append(append(lines, change.String()...), '\n')
		}
		if len(lines) > 32<<10 || i == len(r.Changes)-1 {
			_, _ = out.Write(lines)
			lines = lines[:0]
		}
	}
}

func countsOf(r tree.Report) *job.Result {
	return &job.Result{Added: r.Added, Changed: r.Changed, Deleted: r.Deleted, Unchanged: r.Unchanged}
}
