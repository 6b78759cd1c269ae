package releasedir

import (
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
)

// inherit adapts spec to a setgid parent of the release directories, and reports whether there is one.
func (d Dest) inherit(spec tree.Spec) (tree.Spec, bool) {
	path := tree.Resolve(d.join("releases"))
	parent, err := dirfd.Cwd.Lstat(path)
	for err != nil && path != filepath.Dir(path) { // what is missing will inherit from above
		path = filepath.Dir(path)
		parent, err = dirfd.Cwd.Lstat(path)
	}
	if parent.Mode&unix.S_ISGID == 0 || !mayGiveTo(parent.GID) {
		return spec, false
	}
	spec.User.GID, spec.Mode = parent.GID, d.groupMode(spec)
	return spec, true
}

func mayGiveTo(gid uint32) bool {
	groups, _ := os.Getgroups()
	return os.Geteuid() == 0 || slices.Contains(append(groups, os.Getegid()), int(gid))
}

// groupMode is dest_mode for a directory that inherits its group. Only the default leaves the choice to the umask.
func (d Dest) groupMode(spec tree.Spec) uint32 {
	if spec.Mode == 0o755 && !d.ModeGiven {
		return spec.Mode | unix.S_ISGID | 0o020&^spec.User.Umask
	}
	return spec.Mode | unix.S_ISGID
}

// SetMode gives dest itself the mode of spec, but keeps a setgid bit.
func (d Dest) SetMode(spec tree.Spec) error {
	path := tree.Resolve(d.Path)
	info, err := dirfd.Cwd.Lstat(path)
	if err != nil {
		return err
	}
	mode := spec.Mode
	if info.Mode&unix.S_ISGID != 0 {
		mode = d.groupMode(spec)
	}
	mode |= 0o700 // the owner must be able to switch the link
	if info.Mode&0o7777 == mode {
		return nil
	}
	return unix.Chmod(path, mode)
}

// seededDir returns the attributes for a directory of the archive that is made in a shared directory.
// It gets no other group if that could lock its own out.
func seededDir(want, parent dirfd.Info, umask uint32) dirfd.Info {
	if parent.Mode&unix.S_ISGID != 0 && (want.Mode&0o005 == 0o005 || want.GID == parent.GID) {
		want.GID, want.Mode = parent.GID, want.Mode|unix.S_ISGID
	}
	if want.Mode&0o250 == 0o250 {
		want.Mode |= 0o020 &^ umask
	}
	return want
}
