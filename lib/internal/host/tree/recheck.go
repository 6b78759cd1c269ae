package tree

import (
	"path/filepath"

	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

// checkUnchanged returns errStale if dest, the staged files or the host's user IDs have changed since staging.
func (p *Pending) checkUnchanged() error {
	if p.resolve() != p.dest || !p.owners.current() {
		return errStale
	}
	if p.root.staged {
		base := existingAncestor(filepath.Dir(p.dest))
		info, err := dirfd.Cwd.Lstat(base)
		if err != nil || info.Mount != p.stagingDirs[0].info.Mount || dirfd.Cwd.Writable(base) != nil ||
			!p.spec.Whole && exists(p.dest) || p.canFillMount() {
			return errStale
		}
	}
	return p.recheckNodes()
}

// recheckNodes compares each node with its last lstat. That includes the ctime, which every write,
// chmod and chown changes and no program can set.
func (p *Pending) recheckNodes() error {
	var dirs []*node // live directories, whose attributes the plan compares afresh
	all := p.root.collect(func(n *node) bool {
		if n.dir != nil && !n.staged {
			dirs = append(dirs, n)
			return false
		}
		return true
	})
	if err := eachParallel(dirs, 1, func(c *cursor, n *node) error {
		info, err := c.stat(n)
		if err != nil || !info.Same(n.found) {
			return errStale
		}
		n.found = info
		return nil
	}); err != nil {
		return err
	}
	return eachParallel(all, workers, func(c *cursor, n *node) error {
		want := n.found
		if n.linkedTo != nil {
			want = n.linkedTo.found
		}
		if info, err := c.stat(n); err != nil || info != want {
			return errStale
		}
		return nil
	})
}
