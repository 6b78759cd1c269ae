package tree

import (
	"path/filepath"

	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

// verify returns errStale unless all that staging relied on is as it was.
func (p *Pending) verify() error {
	if p.resolve() != p.dest || !p.owners.current() {
		return errStale
	}
	if p.root.staged {
		base := nearest(filepath.Dir(p.dest))
		info, err := dirfd.Cwd.Lstat(base)
		if err != nil || info.Mount != p.areas[0].info.Mount || dirfd.Cwd.Writable(base) != nil || !p.spec.Whole && exists(p.dest) {
			return errStale
		}
	}
	return p.verifyNodes()
}

// verifyNodes leans on ctime, which no one can set: every write, chmod and chown moves it.
func (p *Pending) verifyNodes() error {
	var dirs []*node // live directories are judged by the plan, on their present attributes
	all := p.root.collect(func(n *node) bool {
		if n.dir != nil && !n.staged {
			dirs = append(dirs, n)
			return false
		}
		return true
	})
	if err := each(dirs, 1, func(c *cursor, n *node) error {
		info, err := c.stat(n)
		if err != nil || !info.Same(n.found) {
			return errStale
		}
		n.found = info
		return nil
	}); err != nil {
		return err
	}
	return each(all, workers, func(c *cursor, n *node) error {
		want := n.found
		if n.twin != nil {
			want = n.twin.found
		}
		if info, err := c.stat(n); err != nil || info != want {
			return errStale
		}
		return nil
	})
}
