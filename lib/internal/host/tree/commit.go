package tree

import (
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/command/atomicfile"
	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

// Commit makes dest the release. It takes no context: once begun, it finishes.
// If it fails, every file in dest is still wholly old or wholly new.
func (p *Pending) Commit() error {
	if err := p.commit(); err != nil {
		return err
	}
	p.receiptValid = !p.fromReceipt && !p.changedInCommit.Load() && p.wantsReceipt() && p.waitPastCtimes()
	return nil
}

func (p *Pending) commit() error {
	created := p.root.staged
	for _, step := range []func() error{p.rename, p.adjust, p.deleteStrays, p.Discard} {
		if err := step(); err != nil {
			return err
		}
	}
	// Directories come last: every step above moves their mtimes, and may need them writable.
	dirty, err := p.finishDirs()
	if err != nil || p.spec.NoFsync {
		return err
	}
	dirty = append(dirty, p.plan.edited...)
	for _, n := range p.plan.adjusts {
		if n.resync {
			dirty = append(dirty, n)
		}
	}
	if err := p.sync(dirty); err != nil || !created {
		return err
	}
	return syncUpTo(filepath.Dir(p.dest), p.base)
}

// refreshStat updates n.found after a rename or an attribute change, which sets the ctime. Any other
// difference means that another process changed the file.
func (p *Pending) refreshStat(dir dirfd.Dir, n *node) {
	info, err := dir.Lstat(n.name)
	if err != nil || !info.Same(n.found) ||
		n.dir == nil && (info.Size != n.found.Size || info.Mtime != n.mtime && info.Mtime != n.found.Mtime) {
		p.changedInCommit.Store(true)
	}
	n.found = info
}

// adjust sets the attributes of the files whose content dest already has.
func (p *Pending) adjust() error {
	return eachParallel(p.plan.adjusts, workers, func(c *cursor, n *node) error {
		dir, name, err := c.locate(n)
		if err != nil {
			return p.failAt("read", n.parent, err)
		}
		// Check for a write since the comparison now: setting the mtime would hide it.
		if info, err := dir.Lstat(name); err != nil || info != n.found {
			p.changedInCommit.Store(true)
			if err != nil || !info.Same(n.found) {
				return nil // the service replaced or removed it, as it could after the commit too
			}
		}
		if !p.spec.User.sameAccess(n.attrs, n.found) {
			n.resync = true
			err = p.adjustAccess(dir, n)
		}
		if err == nil && n.found.Mtime != n.mtime {
			err = dir.SetMtime(name, n.mtime)
		}
		if err != nil {
			return p.failAt("set the attributes of", n, err)
		}
		p.refreshStat(dir, n)
		return nil
	})
}

func (p *Pending) adjustAccess(dir dirfd.Dir, n *node) error {
	f, err := dir.Open(n.name)
	if errors.Is(err, unix.EACCES) && !p.spec.User.root() {
		return dir.ChmodOwn(n.name, n.mode) // an empty file, which was never read
	} else if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if info, err := f.Stat(); err != nil {
		return err
	} else if !info.Same(n.found) || info.Links != 1 {
		return fmt.Errorf("%s was replaced during the commit", filepath.Join(p.dest, n.path()))
	}
	return p.spec.User.setAccess(f, n.attrs, n.found)
}

func (p *Pending) deleteStrays() error {
	var c cursor
	defer c.close()
	for _, s := range p.plan.strays {
		dir, err := c.dir(s.parent)
		if err != nil {
			return p.fail("read", s.parentPath, err)
		}
		parent := openDir{fd: dir, info: s.parent.found, path: s.parentPath}
		if _, err := (strayRemover{Pending: p}).remove(parent, s.name); err != nil {
			return err
		}
	}
	return nil
}

// finishDirs gives every directory its final attributes, and returns those whose owner or mode
// changed.
func (p *Pending) finishDirs() (changed []*node, err error) {
	var c cursor
	defer c.close()
	for _, n := range p.root.collect(func(n *node) bool { return n.dir != nil }) {
		if set, err := p.setDir(&c, n, n.attrs); err != nil {
			return nil, p.failAt("set the attributes of", n, err)
		} else if set {
			changed = append(changed, n)
		}
	}
	return changed, nil
}

// syncUpTo syncs dir and its parents as far as base.
func syncUpTo(dir, base string) error {
	for ; ; dir = filepath.Dir(dir) {
		if err := atomicfile.SyncDir(dir); err != nil || dir == base {
			return err
		}
	}
}
