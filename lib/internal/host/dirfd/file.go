package dirfd

import (
	"io"

	"golang.org/x/sys/unix"
)

// File is an open file descriptor. Unlike os.File, it makes no extra system calls.
type File int

// ReadAt implements io.ReaderAt.
func (f File) ReadAt(p []byte, offset int64) (int, error) {
	done := 0
	for done < len(p) {
		n, err := unix.Pread(int(f), p[done:], offset+int64(done))
		switch {
		case err == unix.EINTR:
		case err != nil:
			return done, err
		case n == 0:
			return done, io.EOF
		default:
			done += n
		}
	}
	return done, nil
}

// Write implements io.Writer.
func (f File) Write(p []byte) (int, error) {
	done := 0
	for done < len(p) {
		n, err := unix.Write(int(f), p[done:])
		if err != nil && err != unix.EINTR {
			return done, err
		}
		done += max(n, 0)
	}
	return done, nil
}

// Chown sets the owner, which clears setuid and setgid: set the mode afterwards.
func (f File) Chown(uid, gid uint32) error {
	return retry(func() error { return unix.Fchown(int(f), int(uid), int(gid)) })
}

// Chmod sets the permission bits.
func (f File) Chmod(mode uint32) error {
	return retry(func() error { return unix.Fchmod(int(f), mode&0o7777) })
}

// Close closes the file. A network filesystem may report write errors only here.
func (f File) Close() error { return unix.Close(int(f)) }

func fromStat(st *unix.Stat_t) Info {
	return Info{
		Inode: st.Ino, Device: widen(st.Rdev), Mount: widen(st.Dev), Size: st.Size,
		Mtime: st.Mtim.Nano(), Ctime: st.Ctim.Nano(),
		Mode: uint32(widen(st.Mode)), UID: st.Uid, GID: st.Gid, Links: uint32(widen(st.Nlink)),
	}
}

// widen converts the fields of stat whose types differ between platforms.
func widen[T int32 | uint16 | uint32 | uint64](n T) uint64 { return uint64(n) }
