package releasedir

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

// duplicate gives a file or a symlink a second name, or else copies it. A hard link comes
// first, since it takes no room, and a service that has the file open goes on writing to it.
func (d Dest) duplicate(from, to place, info dirfd.Info, mayLink bool) error {
	if mayLink && from.dir.Link(from.name, to.dir, to.name) == nil {
		return nil
	}
	if info.Type() == unix.S_IFLNK {
		return copyLink(from, to, info)
	}
	source, err := openSame(from, info)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	f, err := to.dir.Create(to.name, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, io.NewSectionReader(source, 0, info.Size))
	if err == nil {
		err = setAccess(f, source, info)
	}
	if err == nil {
		err = to.dir.SetMtime(to.name, info.Mtime)
	}
	if err == nil {
		err = d.sync(f)
	}
	return errors.Join(err, f.Close())
}

// copyLink makes the link in a private directory, since its owner can be set only by name.
func copyLink(from, to place, info dirfd.Info) error {
	target, err := from.dir.Readlink(from.name)
	if err != nil {
		return err
	}
	private := place{to.dir, to.name + "-link"}
	dir, err := freshDir(private, 0o700)
	if err != nil {
		return err
	}
	defer func() { _ = private.dir.RemoveAll(private.name) }()
	defer dir.Close()
	if err := dir.Symlink(target, to.name); err != nil {
		return err
	}
	_ = dir.Chown(to.name, info.UID, info.GID) // only root can, and a symlink works without
	return dir.Rename(to.name, to.dir, to.name)
}

// freshDir makes and opens a directory, and notices if the service has put another in its place.
func freshDir(p place, mode uint32) (dirfd.Dir, error) {
	_ = p.dir.RemoveAll(p.name)
	if err := p.dir.Mkdir(p.name, mode); err != nil {
		return 0, err
	}
	dir, err := p.dir.OpenDir(p.name)
	if err != nil {
		return 0, err
	}
	info, _ := dir.Self().Stat()
	if names, _ := dir.Names(); len(names) > 0 || !trusted(info.UID) {
		dir.Close()
		return 0, fmt.Errorf("%s is not the directory that was just made", p.name)
	}
	return dir, nil
}

// openSame fails with ENOENT if the name has been given to another file.
func openSame(p place, info dirfd.Info) (dirfd.File, error) {
	f, err := p.dir.Open(p.name)
	if err != nil {
		return 0, err
	}
	if opened, err := f.Stat(); err != nil || !opened.Same(info) {
		_ = f.Close()
		return 0, unix.ENOENT
	}
	return f, nil
}

// appendRest brings an earlier copy up to date with a file that has grown.
func (d Dest) appendRest(from, to place, source, copied dirfd.Info) error {
	in, err := openSame(from, source)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	const flags = unix.O_WRONLY | unix.O_APPEND | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC
	fd, err := unix.Openat(int(to.dir), to.name, flags, 0)
	if err != nil {
		return err
	}
	out := dirfd.File(fd)
	defer func() { _ = out.Close() }()
	if opened, err := out.Stat(); err != nil || !opened.Same(copied) {
		return errors.New("it was replaced meanwhile")
	}
	if _, err := io.Copy(out, io.NewSectionReader(in, copied.Size, source.Size-copied.Size)); err != nil {
		return err
	}
	return d.sync(out)
}

// setAccess gives f an owner and a mode, and the ACLs and other attributes of source. A plain
// user cannot give it away, which does no harm if the group may do all that the owner may.
func setAccess(f, source dirfd.File, want dirfd.Info) error {
	is, err := f.Stat()
	if err != nil {
		return err
	}
	if (is.UID != want.UID || is.GID != want.GID) && f.Chown(want.UID, want.GID) != nil && is.UID != want.UID {
		groupSuffices := want.Mode>>3&0o070&^want.Mode == 0
		if !groupSuffices || f.Chown(is.UID, want.GID) != nil {
			return hint.With(fmt.Errorf("user %d would lose access to it", want.UID),
				"deploy once as root, or move it to shared/ by hand")
		}
	}
	copyAttributes(f, source)
	if now, err := f.Stat(); err != nil || now.Mode == want.Mode {
		return err
	}
	return f.Chmod(want.Mode)
}

// copyAttributes ignores errors: the other filesystem may have no extended attributes.
func copyAttributes(to, from dirfd.File) {
	var names [4 << 10]byte
	n, err := unix.Flistxattr(int(from), names[:])
	if err != nil || n == 0 {
		return
	}
	value := make([]byte, 64<<10)
	for name := range strings.SplitSeq(string(names[:n-1]), "\x00") {
		if size, err := unix.Fgetxattr(int(from), name, value); err == nil {
			_ = unix.Fsetxattr(int(to), name, value[:size], 0)
		}
	}
}
