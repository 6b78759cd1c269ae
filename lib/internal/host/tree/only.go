package tree

import (
	"slices"
	"strings"
)

// selected reports whether a path is in, or on the way to, one of Spec.Only.
func (p *Pending) selected(at string) bool {
	return p.spec.Only == nil || slices.ContainsFunc(p.spec.Only, func(only string) bool {
		return strings.HasPrefix(at+"/", only+"/") || strings.HasPrefix(only, at+"/")
	})
}

// keepLiveDirs makes the commit leave the owner and mode of dest's existing directories alone.
func (p *Pending) keepLiveDirs() {
	p.root.walk(func(n *node) {
		if n.dir != nil && !n.staged {
			n.attrs = attrs{mode: n.found.Mode, uid: n.found.UID, gid: n.found.GID, mtime: anyTime}
		}
	})
}
