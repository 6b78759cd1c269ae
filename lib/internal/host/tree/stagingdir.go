package tree

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

// stagingPrefix starts the name of every staging directory. No deploy syncs or
// deletes such a name: it may belong to a dest nested in this one.
const stagingPrefix = ".stretcher-stage-"

// stagingName is the same in every run, so that the next one finds what a crash left.
func stagingName(dest string) string {
	sum := sha256.Sum256([]byte(dest))
	return fmt.Sprintf("%s%x", stagingPrefix, sum[:8])
}

// homeSuffix gives the staging directory of a release below Spec.Home another name than Home's
// Scratch.
const homeSuffix = "/releases"

// copySuffix ends the name of a staging directory for the copies that restage makes.
const copySuffix = "-copy"

// Scratch is a path in dest for one short-lived entry, which Clean finds after a crash.
func Scratch(dest string) string { return filepath.Join(dest, stagingName(Resolve(dest))) }

// stagingDir is a private directory for staged files. There is one for each mount and quota project
// that the release writes to, because rename cannot leave those. It is created on first use.
type stagingDir struct {
	pending   *Pending
	container *node // the directory that holds it
	suffix    string

	mu   sync.Mutex
	info dirfd.Info // zero until it is made
	// The container's mtime before and after the staging directory was created in it.
	mtimeBefore, mtimeAfter int64
}

func (p *Pending) newStagingDir(container *node) *stagingDir {
	s := &stagingDir{pending: p, container: container}
	p.stagingDirs = append(p.stagingDirs, s)
	return s
}

func (s *stagingDir) name() string { return s.pending.stagingNames[0] + s.suffix }

// nameStaging sets the names that this dest's staging directories can have.
func (p *Pending) nameStaging() {
	name := stagingName(p.dest)
	if p.spec.Home != "" {
		name = stagingName(Resolve(p.spec.Home) + homeSuffix)
	}
	p.stagingNames = []string{name, name + copySuffix}
}

// leftOver reports whether an entry is a staging directory of an interrupted deploy to this dest.
func (p *Pending) leftOver(dir dirfd.Dir, name string) bool {
	if !slices.Contains(p.stagingNames, name) {
		return false
	}
	info, err := dir.Lstat(name)
	return err == nil && !slices.ContainsFunc(p.stagingDirs, func(s *stagingDir) bool { return s.info.Same(info) })
}

func (s *stagingDir) created() bool { return s.info.IsDir() }

func (s *stagingDir) containerPath() string {
	if s.container.parent == nil {
		return s.container.name
	}
	return filepath.Join(s.pending.dest, s.container.path())
}

func (s *stagingDir) path() string { return filepath.Join(s.containerPath(), s.name()) }

func (s *stagingDir) open() (dirfd.Dir, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var c cursor
	defer c.close()
	container, err := c.dir(s.container)
	if err == nil && !s.created() {
		err = s.create(container)
	}
	if !s.created() {
		return 0, s.pending.errCannotStage(s.containerPath(), err)
	} else if err != nil {
		return 0, err
	}
	return openSame(container, s.name(), s.info)
}

func (s *stagingDir) create(container dirfd.Dir) error {
	before, err := container.Self().Stat()
	if err != nil {
		return err
	}
	if err := container.RemoveAll(s.name()); err != nil {
		return err
	}
	if err := container.Mkdir(s.name(), 0o700); err != nil {
		return err
	}
	after, _ := container.Self().Stat()
	s.mtimeBefore, s.mtimeAfter = before.Mtime, after.Mtime

	fd, err := container.OpenDir(s.name())
	if err != nil {
		return err
	}
	defer fd.Close()
	info, err := fd.Self().Stat()
	if err != nil {
		return err
	}
	if info.UID != s.pending.spec.User.UID && info.Mode&0o077 != 0 && !ownsNewFiles(fd, info.UID) {
		return unix.EEXIST // another user replaced it right after the mkdir
	}
	s.info = info
	return nil
}

// remove deletes the staging directory. If its container is part of dest, it restores the container's
// mtime, unless something else has changed that since.
func (s *stagingDir) remove() error {
	if !s.created() {
		return nil
	}
	var c cursor
	defer c.close()
	container, err := c.dir(s.container)
	if vanished(err) || errors.Is(err, errStale) {
		return nil
	} else if err != nil {
		return err
	}
	before, _ := container.Self().Stat()
	if err := container.RemoveAll(s.name()); err != nil {
		return err
	}
	if s.container.parent != nil && before.Mtime == s.mtimeAfter {
		_ = container.SetMtime(".", s.mtimeBefore) // fails unless the user owns the container
	}
	return nil
}

// Clean removes what an interrupted deploy to dest has left in it or above it.
// The caller must hold dest's lock.
func Clean(dest string) (found bool, err error) {
	names := []string{stagingName(dest), stagingName(dest) + copySuffix, stagingName(dest + homeSuffix)}
	for dir := dest; ; dir = filepath.Dir(dir) {
		for _, name := range names {
			if path := filepath.Join(dir, name); exists(path) {
				found = true
				if err := RemoveAll(path); err != nil {
					return true, err
				}
			}
		}
		if dir == filepath.Dir(dir) {
			return found, nil
		}
	}
}

// RemoveAll removes a tree, read-only directories too. It follows no symlink in it and enters no other mount.
func RemoveAll(path string) error {
	dir, err := dirfd.OpenPath(filepath.Dir(path))
	if err == nil {
		defer dir.Close()
		err = dir.RemoveAll(filepath.Base(path))
	}
	if err != nil && !vanished(err) {
		return fmt.Errorf("remove %s: %w", path, err)
	}
	return nil
}
