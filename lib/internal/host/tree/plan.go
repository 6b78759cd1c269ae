package tree

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

// plan is the work of a commit. Making it finds all that can be known to stand in the way.
type plan struct {
	Report
	renames []rename
	adjusts []*node // live entries, other than directories, whose attributes differ
	strays  []stray
	edited  []*node // live directories that gain or lose entries
}

type rename struct {
	node     *node
	displace bool // a directory takes the place of a file, or the reverse
}

// stray is an entry of dest that the release does not have.
type stray struct {
	parent *node
	name   string
}

type planner struct {
	*Pending
	cursor
	made plan
}

func (p *Pending) makePlan() error {
	pl := &planner{Pending: p}
	defer pl.close()
	if p.root.staged {
		pl.made.renames = []rename{{node: p.root}}
		pl.noteAdded(p.root, "")
	} else if err := pl.liveTree(); err != nil {
		return err
	}
	slices.SortFunc(pl.made.Changes, func(a, b Change) int { return cmp.Compare(a.Path, b.Path) })
	p.plan = &pl.made
	return nil
}

func (pl *planner) noteAdded(n *node, at string) {
	if n != pl.root {
		pl.made.note(Add, at, n.dir != nil)
	}
	if n.dir != nil {
		for name, child := range n.dir.children {
			if !child.excluded {
				pl.noteAdded(child, join(at, name))
			}
		}
	}
}

// liveTree first lists the directories in parallel, which is most of the work when little has changed.
func (pl *planner) liveTree() error {
	dirs := pl.root.collect(func(n *node) bool { return n.dir != nil && !n.staged && !n.dir.foreign && pl.spec.Only == nil })
	_ = each(dirs, workers, func(c *cursor, n *node) error {
		fd, err := c.dir(n)
		var names []string
		if err == nil {
			names, err = fd.Names()
		}
		// Whatever is wrong with the others is found, and explained, in order.
		n.dir.tidy = err == nil && !slices.ContainsFunc(names, func(name string) bool { return !n.dir.has(name) })
		return nil
	})
	return pl.liveDir(pl.root, "")
}

func (pl *planner) liveDir(n *node, at string) error {
	fd, err := pl.dir(n)
	if vanished(err) {
		return errStale
	} else if err != nil {
		return pl.fail("read", at, err)
	}
	here := place{fd: fd, info: n.found, path: at}
	edited, err := pl.findStrays(n, here)
	if err != nil {
		return err
	}
	adjusted := false
	for name, child := range n.dir.children {
		switch {
		case child.excluded:
		case child.staged:
			edited, err = true, pl.staged(child, here)
		case child.dir != nil:
			err = pl.liveDir(child, join(at, name))
		default:
			adjusted = pl.liveFile(child, at) || adjusted
		}
		if err != nil {
			return err
		}
	}

	user := pl.spec.User
	if !user.sameAccess(n.attrs, n.found) && (user.owns(n.found) || n.mode != n.found.Mode) {
		pl.made.note(Update, at, true)
		if adjusted = true; !user.owns(n.found) && !pl.spec.DryRun {
			return hint.With(pl.fail("set the mode of", at, unix.EPERM), "make user %d its owner, or give it mode %04o", user.UID, n.mode&0o7777)
		}
	}
	if edited {
		pl.made.edited = append(pl.made.edited, n)
		return pl.checkEditable(here)
	}
	if adjusted && !pl.spec.DryRun && errors.Is(fd.Writable("."), unix.EROFS) {
		return pl.fail("write to", at, unix.EROFS)
	}
	return nil
}

func (pl *planner) liveFile(n *node, dirPath string) (adjusted bool) {
	sameAccess := pl.spec.User.sameAccess(n.attrs, n.found)
	if n.found.MountedIn(n.parent.found) || sameAccess && (n.found.Mtime == n.mtime || n.found.Locked) {
		pl.made.Unchanged++
		return false
	}
	if sameAccess {
		pl.made.Unchanged++
	} else {
		pl.made.note(Update, join(dirPath, n.name), false)
	}
	pl.made.adjusts = append(pl.made.adjusts, n)
	return true
}

// staged plans the rename of n over whatever dest has in its place.
func (pl *planner) staged(n *node, here place) error {
	at := join(here.path, n.name)
	old, err := here.fd.Lstat(n.name)
	switch {
	case errors.Is(err, unix.ENOENT):
		pl.made.renames = append(pl.made.renames, rename{node: n})
		pl.noteAdded(n, at)
		return nil
	case err != nil:
		return pl.fail("read", at, err)
	case pl.spec.Only != nil:
		return fmt.Errorf("add to %s: it is not a directory", filepath.Join(pl.dest, at))
	case old.IsDir() && n.dir != nil:
		return errStale // it has appeared since, and may hold protected files
	case old.MountedIn(here.info):
		return hint.With(fmt.Errorf("replace %s: it is a mount point", filepath.Join(pl.dest, at)), "leave it alone with excludes: [/%s]", at)
	case !old.IsDir() && n.dir == nil:
		pl.made.renames = append(pl.made.renames, rename{node: n})
		pl.made.note(Update, at, false)
		return pl.checkRemovable(here, old, "replace", at)
	}

	kept := n.parent.dir.foreign && old.IsDir()
	if !kept {
		if kept, err = pl.sweeper().sweep(here, n.name); err != nil {
			return err
		}
	}
	if kept {
		return hint.With(fmt.Errorf("the release changes the type of %s, which would delete what excludes or a mount protect", filepath.Join(pl.dest, at)),
			"move it away by hand, or exclude it on both sides with excludes: [/%s]", at)
	}
	pl.made.renames = append(pl.made.renames, rename{node: n, displace: true})
	pl.noteAdded(n, at)
	return nil
}

func (pl *planner) sweeper() sweeper { return sweeper{Pending: pl.Pending, report: &pl.made.Report} }

// findStrays reports whether the directory will lose entries.
func (pl *planner) findStrays(n *node, here place) (found bool, err error) {
	if pl.spec.Only != nil || n.dir.tidy {
		return false, nil
	}
	if n.dir.foreign {
		if a := n.dir.area; a.host == n && !a.made() && !pl.spec.DryRun {
			_ = here.fd.RemoveAll(a.name()) // left by a crash, where Clean does not look
		}
		return false, nil
	}
	names, err := here.fd.Names()
	if err != nil {
		return false, pl.fail("read", here.path, err)
	}
	for _, name := range names {
		if n.dir.has(name) {
			continue
		}
		kept, err := pl.sweeper().sweep(here, name)
		if err != nil {
			return false, err
		}
		pl.made.strays = append(pl.made.strays, stray{n, name})
		found = found || !kept
	}
	return found, nil
}

// place is an open directory of dest.
type place struct {
	fd   dirfd.Dir
	info dirfd.Info
	path string
}

// checkEditable passes a read-only directory of the user's own, which the commit opens for the moment.
func (p *Pending) checkEditable(dir place) error {
	err := dir.fd.Writable(".")
	if dir.info.Locked {
		err = unix.EPERM
	}
	if p.spec.DryRun || errors.Is(err, unix.EACCES) && p.spec.User.owns(dir.info) {
		return nil
	}
	return p.fail("write to", dir.path, err)
}

func (p *Pending) checkRemovable(dir place, entry dirfd.Info, action, at string) error {
	user := p.spec.User
	if !p.spec.DryRun && (entry.Locked || dir.info.Mode&unix.S_ISVTX != 0 && !user.owns(dir.info) && !user.owns(entry)) {
		return p.fail(action, at, unix.EPERM)
	}
	return nil
}
