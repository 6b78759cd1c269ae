package tree

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

// areaPrefix starts the name of every staging directory. No deploy syncs or
// deletes such a name: it may belong to a dest nested in this one.
const areaPrefix = ".stretcher-stage-"

// areaName is the same in every run, so that the next one finds what a crash left.
func areaName(dest string) string {
	sum := sha256.Sum256([]byte(dest))
	return fmt.Sprintf("%s%x", areaPrefix, sum[:8])
}

// homeSuffix tells the area of a tree below a dest from that dest's Scratch.
const homeSuffix = "/releases"

// Scratch is a path in dest for one short-lived entry, which Clean finds after a crash.
func Scratch(dest string) string { return filepath.Join(dest, areaName(Resolve(dest))) }

// area is a private staging directory. There is one for each mount that the
// release writes to, made when it is first needed.
type area struct {
	pending *Pending
	host    *node

	mu   sync.Mutex
	info dirfd.Info // zero until it is made
	// The host's mtime before and after the area was made in it.
	hostWas, hostIs int64
}

func (p *Pending) newArea(host *node) *area {
	a := &area{pending: p, host: host}
	p.areas = append(p.areas, a)
	return a
}

func (a *area) name() string {
	if home := a.pending.spec.Home; home != "" {
		return areaName(Resolve(home) + homeSuffix)
	}
	return areaName(a.pending.dest)
}

func (a *area) made() bool { return a.info.IsDir() }

func (a *area) hostPath() string {
	if a.host.parent == nil {
		return a.host.name
	}
	return filepath.Join(a.pending.dest, a.host.path())
}

func (a *area) path() string { return filepath.Join(a.hostPath(), a.name()) }

func (a *area) open() (dirfd.Dir, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var c cursor
	defer c.close()
	host, err := c.dir(a.host)
	if err == nil && !a.made() {
		err = a.create(host)
	}
	if !a.made() {
		return 0, a.pending.errClosed(a.hostPath(), err)
	} else if err != nil {
		return 0, err
	}
	return openSame(host, a.name(), a.info)
}

func (a *area) create(host dirfd.Dir) error {
	before, err := host.Self().Stat()
	if err != nil {
		return err
	}
	if err := host.RemoveAll(a.name()); err != nil {
		return err
	}
	if err := host.Mkdir(a.name(), 0o700); err != nil {
		return err
	}
	after, _ := host.Self().Stat()
	a.hostWas, a.hostIs = before.Mtime, after.Mtime

	fd, err := host.OpenDir(a.name())
	if err != nil {
		return err
	}
	defer fd.Close()
	info, err := fd.Self().Stat()
	if err != nil {
		return err
	}
	if info.UID != a.pending.spec.User.UID && info.Mode&0o077 != 0 {
		return unix.EEXIST // swapped for another's in the instant since mkdir
	}
	a.info = info
	return nil
}

// remove also gives a host inside dest its mtime back, unless that has changed for another reason.
func (a *area) remove() error {
	if !a.made() {
		return nil
	}
	var c cursor
	defer c.close()
	host, err := c.dir(a.host)
	if vanished(err) || errors.Is(err, errStale) {
		return nil
	} else if err != nil {
		return err
	}
	before, _ := host.Self().Stat()
	if err := host.RemoveAll(a.name()); err != nil {
		return err
	}
	if a.host.parent != nil && before.Mtime == a.hostIs {
		_ = host.SetMtime(".", a.hostWas) // only its owner may
	}
	return nil
}

// Clean removes what an interrupted deploy to dest has left in it or above it.
// The caller must hold dest's lock.
func Clean(dest string) (found bool, err error) {
	names := []string{areaName(dest), areaName(dest + homeSuffix)}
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
