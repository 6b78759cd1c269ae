package pack

import (
	"archive/tar"
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

// header returns an entry's tar header, without the mtime. GNU's format keeps names as
// bytes, where a pax name would be recoded to the host's locale.
func header(e entry, o owner, names localNames) (h *tar.Header, err error) {
	if e.member != nil {
		h = new(e.member.header)
	} else {
		h = diskHeader(e.info)
		if o.keep {
			names.fill(h)
		}
	}
	h.Format, h.Name, h.Size = tar.FormatGNU, "./"+e.path, e.size()
	if h.Typeflag == tar.TypeDir && e.path != "" {
		h.Name += "/"
	} else if h.Typeflag == tar.TypeSymlink {
		h.Linkname, err = e.target()
	}
	o.apply(h)
	return h, err
}

// diskHeader returns the type, mode and numeric owner of a file of this machine.
func diskHeader(info fs.FileInfo) *tar.Header {
	st := info.Sys().(*syscall.Stat_t)
	h := &tar.Header{Mode: int64(st.Mode & 0o7777), Uid: int(st.Uid), Gid: int(st.Gid)}
	switch kind := st.Mode & unix.S_IFMT; kind {
	case unix.S_IFDIR:
		h.Typeflag = tar.TypeDir
	case unix.S_IFLNK:
		h.Typeflag = tar.TypeSymlink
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
	return h
}
