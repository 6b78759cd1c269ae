package tree

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// addSpecLinks puts Spec.Links in place of whatever the archive has at their paths.
func (l *loader) addSpecLinks() error {
	l.displaced = map[string]uint32{}
	for _, at := range slices.Sorted(maps.Keys(l.spec.Links)) {
		if old := l.lookUp(at); old != nil && !old.excluded {
			l.displaced[at] = old.kind()
			if err := l.drop(old); err != nil {
				return err
			}
		}
		if err := l.addSymlink(at, l.spec.Links[at]); err != nil {
			return fmt.Errorf("link %s: %w", at, err)
		}
	}
	return nil
}

// addSymlink adds a symlink, and the directories on the way to it, whatever the excludes say.
func (l *loader) addSymlink(at, target string) error {
	u := l.spec.User
	n := l.root
	dirs, name := path.Split(at)
	for dir := range strings.FieldsFuncSeq(dirs, func(r rune) bool { return r == '/' }) {
		next := n.dir.children[dir]
		if next == nil || next.excluded {
			next = l.attach(n, dir, l.ownAttrs(u.impliedDir()))
			next.mode |= 0o755 // whatever the umask, the service must reach the link
			if err := l.placeDir(next); err != nil {
				return err
			}
		} else if next.dir == nil {
			return fmt.Errorf("%s is not a directory in the archive", next.path())
		}
		n = next
	}
	link := attrs{mode: unix.S_IFLNK | 0o777, uid: u.UID, gid: u.GID, mtime: nanoseconds(time.Now()), target: target}
	return l.writer.put(l.attach(n, name, l.ownAttrs(link)), content{})
}

// Displaced reports what the archive has at a path of Spec.Links: a directory, a regular file or neither.
func (p *Pending) Displaced(at string) (isDir, isFile bool) {
	return p.displaced[at] == unix.S_IFDIR, p.displaced[at] == unix.S_IFREG
}
