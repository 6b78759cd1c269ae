package tree

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/archive"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

// User is who deploys.
type User struct {
	UID, GID, Umask uint32
	// NoOwners leaves every entry with the owner and group that the filesystem gives it.
	NoOwners bool
}

// CurrentUser describes this process. The umask can be read only by setting it,
// so call this while no other goroutine creates files.
func CurrentUser() User {
	umask := unix.Umask(0o077)
	unix.Umask(umask)
	return User{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), Umask: uint32(umask)}
}

// root reports whether u sets owners, and can count on root's way past every permission. With NoOwners
// it cannot: the filesystem may treat root as any other user.
func (u User) root() bool { return u.UID == 0 && !u.NoOwners }

// impliedDir returns the attributes that tar gives a directory with no entry in the archive.
func (u User) impliedDir() attrs {
	return attrs{mode: unix.S_IFDIR | 0o777&^u.Umask, uid: u.UID, gid: u.GID, mtime: anyTime}
}

// owns reports whether u may set the entry's mode and times.
func (u User) owns(info dirfd.Info) bool {
	return (info.UID == u.UID || u.UID == 0 && !unmapped(info)) && !info.Locked
}

// sameOwner compares the group, and the user too for root, since only root can change it.
func (u User) sameOwner(want attrs, info dirfd.Info) bool {
	return u.NoOwners || info.GID == want.gid && (info.UID == want.uid || !u.root())
}

// sameAccess compares owner and mode. A symlink's mode means nothing.
func (u User) sameAccess(want attrs, info dirfd.Info) bool {
	return u.sameOwner(want, info) && (info.Mode == want.mode || info.Type() == unix.S_IFLNK)
}

// setAccess sets an open file's owner and then its mode, because chown clears setuid and setgid.
func (u User) setAccess(f dirfd.File, want attrs, info dirfd.Info) error {
	if !u.sameOwner(want, info) {
		if err := f.Chown(want.uid, want.gid); err != nil {
			return u.explainChown(err, want, info)
		}
		if want.mode&(unix.S_ISUID|unix.S_ISGID) != 0 {
			info.Mode = 0
		}
	}
	if info.Mode != want.mode {
		return f.Chmod(want.mode)
	}
	return nil
}

// attrsOf follows GNU tar. Root keeps the exact mode, and looks owners up by name, falling back to the
// number. Any other user owns every file, with the umask applied and without setuid, setgid or sticky
// bits. With NoOwners root keeps the mode, except that no program becomes setuid or setgid root.
func (p *Pending) attrsOf(e archive.Entry) attrs {
	kind := [...]uint32{
		archive.Regular: unix.S_IFREG, archive.Directory: unix.S_IFDIR, archive.Symlink: unix.S_IFLNK,
		archive.FIFO: unix.S_IFIFO, archive.CharDevice: unix.S_IFCHR, archive.BlockDevice: unix.S_IFBLK,
	}[e.Kind]
	u := p.spec.User
	a := attrs{
		mode: kind | e.Mode&0o777&^u.Umask, uid: u.UID, gid: u.GID,
		mtime: nanoseconds(e.ModTime), size: e.Size, device: unix.Mkdev(e.Major, e.Minor), target: e.Link,
	}
	switch {
	case u.root():
		uid, gid := p.owners.of(e)
		a.mode = kind | e.Mode
		if p.owners.impossible == nil {
			p.owners.impossible = checkNames(e, uid, gid)
		}
		if min(uid, gid) >= 0 && max(uid, gid) <= maxID {
			a.uid, a.gid = uint32(uid), uint32(gid)
		} else if p.owners.impossible == nil {
			p.owners.impossible = hint.With(fmt.Errorf("entry %q has the owner %d:%d, but IDs go from 0 to %d",
				cmp.Or(e.Path, "."), uid, gid, int64(maxID)), noOwnersHint)
		}
	case u.UID == 0 && e.Kind == archive.Directory:
		a.mode = kind | e.Mode
	case u.UID == 0:
		a.mode = kind | e.Mode&^(unix.S_ISUID|unix.S_ISGID)
	}
	return a
}

// account is a name in the passwd or the group database.
type account struct{ database, name string }

const (
	unknownID = -1
	maxID     = math.MaxUint32 - 1 // to chown, the next one means "no change"
)

// owners remembers the names that have been looked up.
type owners struct {
	ids        map[account]int64
	impossible error // for the first entry whose owner no file can have

	chosen   *Owner // or nil
	warnings []string
}

func newOwners() *owners { return &owners{ids: map[account]int64{}} }

// of returns the IDs that an entry's owner has on this host.
func (o *owners) of(e archive.Entry) (uid, gid int64) {
	return o.id(account{"passwd", e.User}, e.UID), o.id(account{"group", e.Group}, e.GID)
}

func (o *owners) id(a account, fallback int64) int64 {
	id, ok := o.ids[a]
	if !ok {
		id = a.lookUp()
		o.ids[a] = id
	}
	if id == unknownID {
		return fallback
	}
	return id
}

// current reports whether every name still has the ID that was looked up.
func (o *owners) current() bool {
	for a, id := range o.ids {
		if a.lookUp() != id {
			return false
		}
	}
	return true
}

func (a account) lookUp() int64 {
	if a.name == "" {
		return unknownID
	}
	var number string
	if a.database == "passwd" {
		if u, err := user.Lookup(a.name); err == nil {
			number = u.Uid
		}
	} else if g, err := user.LookupGroup(a.name); err == nil {
		number = g.Gid
	}
	if number == "" {
		// A static binary reads only the files in /etc. getent, where there is one, also knows LDAP.
		line, _ := exec.Command("getent", "--", a.database, a.name).Output()
		if fields := strings.Split(string(line), ":"); len(fields) > 2 && fields[0] == a.name {
			number = fields[2]
		}
	}
	id, err := strconv.ParseUint(number, 10, 32)
	if err != nil {
		return unknownID
	}
	return int64(id)
}
