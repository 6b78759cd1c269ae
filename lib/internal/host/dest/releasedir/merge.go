package releasedir

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

const (
	// partName is an entry in the making. Its name is fixed, so the next merge removes what a crash has left.
	partName = ".stretcher-part"
	// keptName is the directory in shared/ for a release's files whose names were taken.
	keptName = ".stretcher-kept"
)

// phase says what is merged into shared/, and so what may happen to the files that are there.
type phase int

const (
	seeding   phase = iota // the archive's entries: only what is missing is added
	mirroring              // a path that the service still uses: copies follow their originals
	draining               // that path, just after a link has taken its place
	late                   // the same, when a service may have opened the copies
)

// merge adds one tree to shared/. It never replaces or removes anything but its own untouched copies.
type merge struct {
	Dest
	ctx     context.Context
	phase   phase
	umask   uint32
	journal *journal // nil while seeding
	kept    string   // the real path under which clashing files are saved

	clashes []string // the paths where shared/ has something else
}

// entry merges from into to. at is their path in a release.
func (m *merge) entry(from, to place, at string) error {
	if err := context.Cause(m.ctx); err != nil {
		return err
	}
	source, err := from.stat()
	if err == nil && source.IsDir() {
		return m.directory(from, to, at, source)
	}
	// Sockets and FIFOs hold no data.
	if err == nil && (source.Type() == unix.S_IFREG || source.Type() == unix.S_IFLNK) {
		err = m.file(from, to, at, source)
	}
	return failedAt(at, err)
}

// failedAt passes over an entry that the service has removed meanwhile.
func failedAt(at string, err error) error {
	if err == nil || errors.Is(err, unix.ENOENT) {
		return nil
	}
	return fmt.Errorf("%s: %w", at, err)
}

func (m *merge) directory(from, to place, at string, info dirfd.Info) error {
	source, err := from.dir.OpenDir(from.name)
	if err != nil {
		return failedAt(at, err)
	}
	defer source.Close()
	there, err := to.stat()
	if errors.Is(err, unix.ENOENT) {
		err = m.newDir(source, to, info)
	} else if err == nil && !there.IsDir() {
		return m.clash(from, at)
	}
	if err != nil {
		return failedAt(at, err)
	}
	target, err := to.dir.OpenDir(to.name)
	if err != nil {
		return fmt.Errorf("%s: %w", at, err)
	}
	defer target.Close()
	before, _ := target.Self().Stat()
	names, err := source.Names()
	if err != nil {
		return failedAt(at, err)
	}
	for _, name := range names {
		if err := m.entry(place{source, name}, place{target, name}, path.Join(at, name)); err != nil {
			return err
		}
	}
	if there.IsDir() && m.kept != "" && (m.phase == mirroring || m.phase == draining) {
		m.dropDeleted(target, names, at)
	}
	if after, _ := target.Self().Stat(); there.IsDir() && m.phase == seeding && after == before {
		return nil
	}
	return failedAt(at, m.sync(target.Self()))
}

// newDir lets no directory appear before it has its owner.
func (m *merge) newDir(source dirfd.Dir, to place, want dirfd.Info) error {
	if m.phase == seeding {
		parent, _ := to.dir.Self().Stat()
		want = seededDir(want, parent, m.umask)
	}
	if unix.Geteuid() != 0 {
		want.Mode |= 0o700 // or it could not be filled
	}
	dir, err := freshDir(place{to.dir, partName}, want.Mode&0o755)
	if err != nil {
		return err
	}
	defer dir.Close()
	err = setAccess(dir.Self(), source.Self(), want)
	if err == nil {
		err = to.dir.RenameNew(partName, to.dir, to.name)
	}
	if err != nil {
		_ = to.dir.Remove(partName, true)
	}
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}

// dropDeleted removes the copies of files that the service has deleted since they were made.
// It saves them first, in case a pre hook has deleted them to move them here itself.
func (m *merge) dropDeleted(dir dirfd.Dir, remaining []string, at string) {
	names, _ := dir.Names()
	for _, name := range names {
		if _, found := slices.BinarySearch(remaining, name); found {
			continue
		}
		info, err := dir.Lstat(name)
		if err == nil && m.isCopy(path.Join(at, name), info) && m.save(place{dir, name}, path.Join(at, name)) == nil {
			_ = dir.Remove(name, false)
		} else if sub, err := dir.OpenDir(name); err == nil {
			m.dropDeleted(sub, nil, path.Join(at, name))
			sub.Close()
		}
	}
}

func (m *merge) isCopy(at string, info dirfd.Info) bool {
	if m.phase == seeding {
		return false
	}
	has := m.journal.has
	return has(mark(copied, at, info, false)) || m.phase != late && has(mark(copied, at, info, true))
}

func (m *merge) file(from, to place, at string, source dirfd.Info) error {
	there, err := to.stat()
	done := m.phase != seeding && m.journal.has(mark(carried, at, source, false)) ||
		m.phase == late && m.journal.has(mark(carried, at, source, true))
	if done && err == nil && m.phase != draining && m.isStale(from, to, at, source, there) {
		done = false
	}
	switch {
	case done && (m.phase != mirroring || err == nil && m.isCopy(at, there)):
		return nil
	case errors.Is(err, unix.ENOENT):
		err = m.put(from, to, at, source, false)
	case err != nil:
	case there.Same(source):
	case sameFile(from, to) || sameContent(from, to, source, there):
	case !m.isCopy(at, there):
		err = m.clash(from, at)
	case source.Type() == unix.S_IFREG && there.Type() == unix.S_IFREG && there.Links == 1 &&
		source.Size > there.Size && sameStart(from, to, there.Size):
		err = m.grow(from, to, at, source, there)
	case m.phase == late:
		err = m.clash(from, at)
	default:
		err = m.put(from, to, at, source, true)
	}
	if err != nil || m.phase == seeding {
		return err
	}
	there, _ = to.stat()
	return m.journal.note(mark(carried, at, source, there.Same(source)))
}

// isStale reports whether an untouched copy differs from its original. A write through a shared mapping,
// as databases make, can leave the size and the times as they were.
func (m *merge) isStale(from, to place, at string, source, there dirfd.Info) bool {
	return !there.Same(source) && m.journal.has(mark(copied, at, there, false)) && !sameContent(from, to, source, there)
}

// sameFile follows symlinks, to know a link to a path that was shared before its parent was.
func sameFile(a, b place) bool {
	var x, y unix.Stat_t
	return unix.Fstatat(int(a.dir), a.name, &x, 0) == nil && unix.Fstatat(int(b.dir), b.name, &y, 0) == nil &&
		x.Dev == y.Dev && x.Ino == y.Ino
}

func (m *merge) grow(from, to place, at string, source, there dirfd.Info) error {
	if err := m.appendRest(from, to, source, there); err != nil {
		return err
	}
	grown, err := to.stat()
	if err != nil || grown.Size != source.Size { // another writer has made it more than a copy
		return err
	}
	return m.journal.note(mark(copied, at, grown, false))
}

func (m *merge) put(from, to place, at string, source dirfd.Info, replace bool) error {
	part := place{to.dir, partName}
	_ = to.dir.RemoveAll(partName)
	defer func() { _ = to.dir.Remove(partName, false) }()
	// A hard link in the archive must not tie shared/ to a file of the release.
	if err := m.duplicate(from, part, source, m.phase != seeding || source.Links == 1); err != nil {
		return err
	}
	made, err := part.stat()
	if err == nil && m.journal != nil {
		err = m.journal.note(mark(copied, at, made, made.Same(source)))
	}
	if err != nil {
		return err
	}
	if replace {
		return to.dir.Rename(partName, to.dir, to.name)
	}
	err = to.dir.RenameNew(partName, to.dir, to.name)
	if errors.Is(err, unix.EEXIST) {
		return m.clash(from, at)
	}
	return err
}

// clash leaves shared/ as it is. A release's version may be data, so it is saved.
func (m *merge) clash(from place, at string) error {
	m.clashes = append(m.clashes, at)
	if m.phase == seeding {
		return nil
	}
	return m.save(from, at)
}

// save copies an entry to where no pruning reaches.
func (m *merge) save(from place, at string) error {
	if m.kept == "" {
		return fmt.Errorf("%s: an earlier version is in the way in shared/%s", at, keptName)
	}
	if err := m.makePrivate(filepath.Dir(m.kept)); err != nil {
		return err
	}
	dir, err := m.openReal(filepath.Dir(filepath.Join(m.kept, at)), true)
	if err != nil {
		return err
	}
	defer dir.Close()
	saver := &merge{Dest: m.Dest, ctx: m.ctx, phase: mirroring, journal: m.journal}
	name := path.Base(at)
	for {
		there, err := dir.Lstat(name)
		source, _ := from.stat()
		if err != nil || there.IsDir() && source.IsDir() || saver.isCopy(path.Join(m.kept, at), there) ||
			sameContent(from, place{dir, name}, source, there) {
			break
		}
		name += "~"
	}
	if err := saver.entry(from, place{dir, name}, path.Join(m.kept, at)); err != nil {
		return err
	}
	return m.sync(dir.Self())
}

// makePrivate makes a directory for this user alone: the files saved in it may come from private directories.
func (m *merge) makePrivate(path string) error {
	dir, err := m.openReal(path, true)
	if err != nil {
		return err
	}
	defer dir.Close()
	if info, _ := dir.Self().Stat(); info.Mode&0o077 == 0 {
		return nil
	}
	return dir.Self().Chmod(0o700)
}

// some names the first few paths.
func some(paths []string) string {
	const few = 5
	if len(paths) <= few {
		return strings.Join(paths, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(paths[:few], ", "), len(paths)-few)
}
