package tree

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

// Marker is the name of the file that marks a dest of the symlink strategy.
const Marker = ".stretcher-releases"

// strayRemover walks the entries of dest that the release does not have. With a report it only lists
// the deletions and checks that they are possible; without one it deletes. Both passes apply the
// excludes to what they find, so a pid file created in between is still protected.
type strayRemover struct {
	*Pending
	report *Report
}

// remove deletes one entry, or plans to. It reports whether the entry is kept because it, or something
// in it, is protected.
func (s strayRemover) remove(dir openDir, name string) (kept bool, err error) {
	at := join(dir.path, name)
	switch leftOver := s.leftOver(dir.fd, name); {
	case leftOver && s.report != nil:
		return false, nil
	case leftOver:
		return dir.fd.RemoveAll(name) != nil, nil // what cannot be removed is in no one's way
	case strings.HasPrefix(name, stagingPrefix):
		return true, nil
	}
	info, err := dir.fd.Lstat(name)
	switch {
	case errors.Is(err, unix.ENOENT):
		return false, nil
	case err != nil:
		return false, s.fail("read", at, err)
	case s.filter.Excluded(at, info.IsDir()) || s.spared(at, info.IsDir()):
		if s.report != nil {
			s.report.note(Protect, at, info.IsDir())
		}
		return true, nil
	case name == Marker && dir.path != "":
		err := fmt.Errorf("%s holds releases of sync_strategy symlink, "+
			"which this deploy would delete along with shared/",
			filepath.Join(s.dest, dir.path))
		return false, hint.With(err, "protect it with excludes: [/%s/]", dir.path)
	case info.MountedIn(dir.info):
		if s.report != nil {
			s.report.Warnings = append(s.report.Warnings,
				fmt.Sprintf("%s is a mount point, and is not deleted", filepath.Join(s.dest, at)))
		}
		return true, nil
	}

	// A running service may write into a directory while it is emptied.
	for tries := 3; ; tries-- {
		if info.IsDir() {
			if kept, err := s.empty(dir.fd, name, openDir{info: info, path: at}); kept || err != nil {
				return kept, err
			}
		}
		if s.report != nil {
			s.report.note(Delete, at, info.IsDir())
			return false, s.checkRemovable(dir, info, "delete", at)
		}
		err := dir.fd.Remove(name, info.IsDir())
		if errors.Is(err, unix.ENOENT) {
			return false, nil
		} else if !errors.Is(err, unix.ENOTEMPTY) || tries == 0 {
			return false, s.fail("delete", at, err)
		}
	}
}

func (s strayRemover) empty(parent dirfd.Dir, name string, dir openDir) (kept bool, err error) {
	dir.fd, err = parent.OpenDir(name)
	if errors.Is(err, unix.ENOENT) {
		return false, nil
	} else if err != nil {
		return false, s.fail("read", dir.path, err)
	}
	defer dir.fd.Close()
	names, err := dir.fd.Names()
	if err != nil {
		return false, s.fail("read", dir.path, err)
	}
	if s.report == nil && s.makeWritable(dir.fd, dir.info) {
		defer func() { _ = dir.fd.Self().Chmod(dir.info.Mode) }()
	}
	edited := false
	for _, child := range names {
		stays, err := s.remove(dir, child)
		if err != nil {
			return false, err
		}
		kept, edited = kept || stays, edited || !stays
	}
	switch {
	case edited && s.report != nil:
		return kept, s.checkEditable(dir)
	case edited && kept && !s.spec.NoFsync:
		return true, s.fail("sync", dir.path, dir.fd.Self().Sync())
	}
	return kept, nil
}

// makeWritable lets a user other than root write to a read-only directory that they own, and reports
// whether it changed the mode.
func (p *Pending) makeWritable(dir dirfd.Dir, info dirfd.Info) bool {
	return !p.spec.User.root() && info.Mode&0o700 != 0o700 && dir.Self().Chmod(info.Mode|0o700) == nil
}
