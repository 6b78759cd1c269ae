package tree

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

const (
	// Up to fewFiles entries are synced one by one, which leaves other programs'
	// dirty pages alone. Beyond that, syncing the filesystem is much the quicker.
	fewFiles = 512
	// syncWidth calls wait at once, so that the filesystem can merge their commits.
	syncWidth = 16
)

// seal gives the staged directories their attributes, and puts all that is staged on disk.
func (p *Pending) seal() error {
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
			return p.fail("stage", n.path(), err)
		}
	}
	return p.sync(staged)
}

// setDir gives a directory these attributes, and reports whether its owner or mode changed.
func (p *Pending) setDir(c *cursor, n *node, want attrs) (changed bool, err error) {
	user := p.spec.User
	if n.found, err = c.stat(n); err != nil || !user.owns(n.found) {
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
		// Nothing else needs doing on a read-only mount, or the plan would have failed.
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
	if len(nodes) <= fewFiles || !dirfd.CanSyncFS {
		err := each(nodes, syncWidth, p.syncNode)
		if !errors.Is(err, unix.EACCES) || !dirfd.CanSyncFS {
			return err
		}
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
	return p.fail("sync", n.path(), err)
}

// syncMounts syncs every filesystem that the release touches.
func (p *Pending) syncMounts() error {
	tops := p.root.collect(func(n *node) bool {
		return n == p.root || n.dir != nil && !n.staged && n.dir.foreign && n.dir.area.host == n
	})
	return each(tops, 1, func(c *cursor, n *node) error {
		dir, err := c.dir(n)
		if err == nil {
			err = dir.Self().SyncFS()
		}
		return p.fail("sync", n.path(), err)
	})
}
