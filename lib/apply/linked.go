package apply

import (
	"context"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/host/releasedir"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/job"
)

// linked is the symlink strategy: each deploy has a directory, and a link says which is live.
type linked struct {
	spec    tree.Spec
	dest    releasedir.Dest
	log     *logging.Logger
	release *release
	built   tree.Report
}

func (l *linked) stage(ctx context.Context) (err error) {
	if err := l.dest.Check(); err != nil {
		return err
	}
	r := l.release
	id := r.id
	if len(id) != 12 || strings.Trim(id, "0123456789abcdef") != "" { // a record made by hand
		id = r.manifest.Checksum[:12]
	}
	name := l.dest.NewName(id, time.Now())
	if l.built, err = l.dest.Build(ctx, l.spec, name, r.manifest.Shared); err == nil {
		r.dir = name
	}
	return err
}

// recheck leaves the release's content alone: pre is there to work on it.
func (l *linked) recheck(ctx context.Context, _ bool) (err error) {
	if err := l.dest.Check(); err != nil {
		return err
	}
	if _, err := os.Stat(l.dest.Dir(l.release.dir)); err == nil {
		return nil
	}
	l.log.Infof("building the release again, as its directory is gone")
	l.built, err = l.dest.Build(ctx, l.spec, l.release.dir, l.release.manifest.Shared)
	return err
}

func (l *linked) commit() (tree.Report, error) {
	l.built.Changes = nil       // all is new, so a listing would say nothing
	mode := l.spec.Mode | 0o700 // the owner must be able to switch the link
	if info := new(unix.Stat_t); unix.Stat(l.dest.Path, info) == nil && uint64(info.Mode&0o7777) != uint64(mode) {
		if err := unix.Chmod(l.dest.Path, mode); err != nil {
			l.log.Warnf("set the mode of %s: %v", l.dest.Path, err)
		}
	}
	return l.built, switchTo(l.dest, l.log, l.release.dir)
}

func switchTo(dest releasedir.Dest, log *logging.Logger, name string) error {
	err := dest.Switch(name)
	if err == nil {
		log.Infof("switched current to releases/%s", name)
	}
	return err
}

func (l *linked) plan(ctx context.Context) (tree.Report, error) {
	if err := l.dest.Check(); err != nil {
		return tree.Report{}, err
	}
	return l.dest.Compare(ctx, l.spec, l.release.manifest.Shared)
}

func (l *linked) finish(status job.Status) {
	if status != job.Deployed {
		return
	}
	removed, err := l.dest.Promote(l.release.dir, *l.release.manifest.Keep)
	for _, name := range removed {
		l.log.Infof("pruned releases/%s", name)
	}
	if err != nil {
		l.log.Warnf("prune: %v", err)
	}
}
