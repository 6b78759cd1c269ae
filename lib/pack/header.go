package pack

import (
	"archive/tar"
	"os"
	"os/user"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// owners remembers the names of users and groups. A nil one gives every entry to root.
type owners struct{ users, groups map[uint32]string }

// header returns an entry's tar header, without the mtime. GNU's format keeps names as
// bytes, where a pax name would be recoded to the host's locale.
func header(e entry, names *owners) (h *tar.Header, err error) {
	st := e.info.Sys().(*syscall.Stat_t)
	h = &tar.Header{Format: tar.FormatGNU, Name: "./" + e.path, Mode: int64(st.Mode & 0o7777), Size: e.size()}
	switch kind := st.Mode & unix.S_IFMT; kind {
	case unix.S_IFDIR:
		h.Typeflag = tar.TypeDir
		if e.path != "" {
			h.Name += "/"
		}
	case unix.S_IFLNK:
		h.Typeflag = tar.TypeSymlink
		h.Linkname, err = os.Readlink(e.diskPath)
	case unix.S_IFIFO:
		h.Typeflag = tar.TypeFifo
	case unix.S_IFCHR, unix.S_IFBLK:
		h.Typeflag = tar.TypeChar
		if kind == unix.S_IFBLK {
			h.Typeflag = tar.TypeBlock
		}
		device := uint64(st.Rdev) //nolint:unconvert // its type differs between systems
		h.Devmajor, h.Devminor = int64(unix.Major(device)), int64(unix.Minor(device))
	default: // a hard link too: rsync turns it into a copy, which needs its own mtime
		h.Typeflag = tar.TypeReg
	}
	if names != nil {
		h.Uid, h.Gid = int(st.Uid), int(st.Gid)
		h.Uname, h.Gname = cachedName(names.users, st.Uid, userName), cachedName(names.groups, st.Gid, groupName)
	}
	return h, err
}

// maxOwnerName is the longest name that fits in a header. With a longer name, only the number is recorded.
const maxOwnerName = 31

func cachedName(names map[uint32]string, id uint32, lookUp func(id string) string) string {
	name, ok := names[id]
	if !ok {
		name = lookUp(strconv.FormatUint(uint64(id), 10))
		if len(name) > maxOwnerName {
			name = ""
		}
		names[id] = name
	}
	return name
}

func userName(id string) string {
	if u, err := user.LookupId(id); err == nil {
		return u.Username
	}
	return ""
}

func groupName(id string) string {
	if g, err := user.LookupGroupId(id); err == nil {
		return g.Name
	}
	return ""
}
