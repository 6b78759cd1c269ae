package tree

import (
	"fmt"
	"path/filepath"

	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

// lostAndFound is where fsck puts the files that it recovers, at the top of a filesystem.
const lostAndFound = "lost+found"

// IsMountRoot reports whether path is a directory on which something is mounted.
func IsMountRoot(path string) bool {
	info, err := dirfd.Cwd.Lstat(path)
	if err != nil || !info.IsDir() {
		return false
	}
	above, err := dirfd.Cwd.Lstat(filepath.Dir(path))
	return err == nil && info.MountedIn(above)
}

func projectOf(path string) uint32 {
	dir, err := dirfd.Cwd.OpenDir(path)
	if err != nil {
		return 0
	}
	defer dir.Close()
	return dir.Project()
}

// isLostAndFound reports whether an entry of dir is a filesystem's own lost+found. That is left alone,
// whatever the archive has there.
func (p *Pending) isLostAndFound(dir *node, name string) bool {
	if name != lostAndFound || !dir.dir.mountRoot {
		return false
	}
	info, err := dirfd.Cwd.Lstat(filepath.Join(p.dest, dir.path(), name))
	return err == nil && info.IsDir()
}

// warnOfLostAndFound names each lost+found for which the archive has more than an empty directory.
func (p *Pending) warnOfLostAndFound() {
	for _, dir := range p.root.collect(func(n *node) bool { return n.dir != nil && n.dir.mountRoot }) {
		n := dir.dir.children[lostAndFound]
		if n != nil && (n.dir == nil || len(n.dir.children) > 0) && p.isLostAndFound(dir, n.name) {
			p.warnings = append(p.warnings, fmt.Sprintf("%s belongs to the filesystem, so the archive's is left out",
				filepath.Join(p.dest, n.path())))
		}
	}
}

// canFillMount reports whether a whole tree is to go into a filesystem of its own. No rename can put
// it there.
func (p *Pending) canFillMount() bool {
	return p.spec.Whole && p.spec.Home == "" && IsMountRoot(p.dest)
}
