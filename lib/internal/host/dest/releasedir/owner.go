package releasedir

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
)

// The directories that a deploy makes below shared/ go to the owner that st-pack --owner chose. shared/
// itself stays root's, since it holds the journal and the saved files.

// openParent opens a real path in shared/, and makes the directories that are missing.
func (c *carrier) openParent(path string) (dirfd.Dir, error) {
	below, inside := strings.CutPrefix(path, c.shared+"/")
	if c.owner == nil || !inside {
		return c.openReal(path, true)
	}
	dir, err := c.openReal(c.shared, true)
	for name := range strings.SplitSeq(below, "/") {
		if err != nil {
			break
		}
		parent := dir
		dir, err = c.mkdirShared(parent, name)
		parent.Close()
	}
	return dir, err
}

// mkdirShared is like mkdir, but a new directory has the chosen owner before it appears. A setgid parent
// still passes on its group.
func (c *carrier) mkdirShared(parent dirfd.Dir, name string) (dirfd.Dir, error) {
	if c.owner == nil {
		return c.mkdir(parent, name)
	}
	if dir, err := parent.OpenDir(name); !errors.Is(err, unix.ENOENT) {
		return dir, err
	}
	made, err := freshDir(place{parent, partName}, 0o775)
	if err != nil {
		return 0, err
	}
	defer made.Close()
	err = giveDir(made.Self(), *c.owner)
	if err == nil {
		err = parent.RenameNew(partName, parent, name)
	}
	if err != nil {
		_ = parent.Remove(partName, true)
	}
	if err == nil || errors.Is(err, unix.EEXIST) {
		err = c.sync(parent.Self())
	}
	if err != nil {
		return 0, err
	}
	return parent.OpenDir(name)
}

func giveDir(dir dirfd.File, to tree.Owner) error {
	info, err := dir.Stat()
	if err != nil {
		return err
	}
	if info.Mode&unix.S_ISGID != 0 {
		to.GID = info.GID
	}
	if err := dir.Chown(to.UID, to.GID); err != nil {
		return err
	}
	return dir.Chmod(info.Mode | 0o755)
}

// warnIfClosed points out a shared directory that the chosen owner cannot write to, or a file that it cannot
// read. Neither changes hands: they hold data, which the live release and any rollback still need.
func (c *carrier) warnIfClosed(at string) {
	if c.owner == nil || c.owner.UID == 0 {
		return
	}
	path := tree.Resolve(c.join("shared", at))
	info, err := dirfd.Cwd.Lstat(path)
	if err != nil || info.UID == c.owner.UID {
		return
	}
	need, verb := uint32(unix.R_OK), "read"
	if info.IsDir() {
		need, verb = unix.W_OK, "write to"
	}
	granted := info.Mode
	if info.GID == c.owner.GID || inGroup(c.owner.UID, info.GID) {
		granted >>= 3
	}
	if granted&need == 0 {
		c.warnf("%s cannot %s shared/%s, which keeps its owner %d:%d; to hand it over, run chown -R %s %s",
			c.owner.Name, verb, at, info.UID, info.GID, c.owner.Name, path)
	}
}
