package tree

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

const (
	// Up to maxSingleSyncs entries are synced one by one, which leaves other programs' dirty pages
	// alone. For more, syncing the whole filesystem is much faster, but before Linux 5.8 it hides
	// write errors.
	maxSingleSyncs = 512
	// syncWidth is the number of concurrent fsync calls, which the filesystem can merge into one
	// journal commit.
	syncWidth = 16
)

// finishStaging gives the staged directories their attributes, and puts all that is staged on disk.
func (p *Pending) finishStaging() error {
	if err := p.checkOwners(); err != nil {
		return err
	}
	staged := p.root.collect(func(n *node) bool { return n.staged })
	var c cursor
	defer c.close()
	for _, n := range staged {
		if n.dir == nil {
			continue
		}
		want := n.attrs
		if !p.spec.User.root() {
			want.mode |= 0o700 // until the commit, which must enter and rename it
		}
		if _, err := p.setDir(&c, n, want); err != nil {
			return p.failAt("stage", n, err)
		}
	}
	return p.sync(staged)
}

// setDir gives a directory these attributes, and reports whether its owner or mode changed.
func (p *Pending) setDir(c *cursor, n *node, want attrs) (changed bool, err error) {
	user := p.spec.User
	n.found, err = c.stat(n)
	if err != nil || !user.owns(n.found) {
		return false, err
	}
	changed = !user.sameAccess(want, n.found)
	if !changed && (want.mtime == anyTime || want.mtime == n.found.Mtime) {
		return false, nil
	}
	dir, err := c.dir(n)
	if err != nil {
		return false, err
	}
	if want.mtime != anyTime {
		// EROFS is ignored: the plan would have failed if more than the mtime differed on a read-only
		// mount.
		if err := dir.SetMtime(".", want.mtime); err != nil && !errors.Is(err, unix.EROFS) {
			return false, err
		}
	}
	if err := user.setAccess(dir.Self(), want, n.found); err != nil {
		return false, err
	}
	n.found, err = dir.Self().Stat()
	return changed, err
}

// sync returns once the content and attributes of the nodes are on disk.
func (p *Pending) sync(nodes []*node) error {
	if p.spec.NoFsync || len(nodes) == 0 {
		return nil
	}
	if len(nodes) > maxSingleSyncs && p.trustSyncFS {
		return p.syncMounts()
	}
	var unreadable atomic.Bool
	err := eachParallel(nodes, syncWidth, func(c *cursor, n *node) error {
		err := p.syncNode(c, n)
		if errors.Is(err, unix.EACCES) && dirfd.CanSyncFS {
			unreadable.Store(true)
			return nil
		}
		return err
	})
	if err != nil || !unreadable.Load() {
		return err
	}
	return p.syncMounts()
}

func (p *Pending) syncNode(c *cursor, n *node) error {
	if n.dir == nil && n.kind() != unix.S_IFREG {
		return nil // cannot be opened; it goes to disk with its directory
	}
	f, err := c.openFile(n)
	if err == nil {
		err = f.Sync()
		_ = f.Close()
	}
	return p.failAt("sync", n, err)
}

// syncMounts syncs every filesystem that the release touches.
func (p *Pending) syncMounts() error {
	tops := p.root.collect(func(n *node) bool {
		return n == p.root || n.dir != nil && n.dir.mountRoot
	})
	return eachParallel(tops, 1, func(c *cursor, n *node) error {
		dir, err := c.dir(n)
		if err == nil {
			err = dir.Self().SyncFS()
		}
		return p.failAt("sync", n, err)
	})
}

// Flush returns once all that earlier processes wrote at or below path is on disk.
func Flush(path string) error {
	path = Resolve(path)
	for _, mount := range append(dirfd.MountsBelow(path), existingAncestor(path)) {
		dir, err := dirfd.Cwd.OpenDir(mount)
		switch {
		case vanished(err): // a mounted file, which no deploy writes to
			continue
		case err != nil || !dirfd.CanSyncFS:
			dirfd.SyncAll()
			return nil
		}
		// The fsync reports a failed journal also where syncfs hides errors.
		err = cmp.Or(dir.Self().SyncFS(), dir.Self().Sync())
		dir.Close()
		if err != nil && !errors.Is(err, unix.EROFS) {
			return fmt.Errorf("sync %s: %w", mount, err)
		}
	}
	return nil
}
