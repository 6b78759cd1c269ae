package dirfd

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// MountedIn reports whether the entry is a mount point in the directory dir.
func (i Info) MountedIn(dir Info) bool {
	if i.IsDir() {
		return i.Mount != dir.Mount || i.mountRoot
	}
	return i.Mount>>32 != dir.Mount>>32
}

// setMount fills in Mount. The device counts for directories, as rename cannot leave a btrfs subvolume.
// It does not for files, which overlayfs reports with the device of their layer.
func (i *Info) setMount(id uint64, major, minor uint32) {
	i.Mount = id << 32
	if i.IsDir() {
		i.Mount |= uint64(major<<20 | minor)
	}
}

// findMount fills in Mount where statx gives no mount ID, as before Linux 5.8. The device alone would
// not do: a bind mount has the device of its source. An empty name stands for fd itself.
func (i *Info) findMount(fd int, name string, major, minor uint32) error {
	entry := fd
	if name != "" {
		opened, err := Dir(fd).open(name, unix.O_PATH, 0)
		if err != nil {
			return err
		}
		defer Dir(opened).Close()
		entry = opened
	}
	id, err := mountID(entry)
	i.setMount(id, major, minor)
	i.mountRoot = id == 0 && i.IsDir() && isMountRoot(entry)
	return err
}

// mountID reads the ID of a descriptor's mount from /proc. It returns 0 if /proc does not have it.
func mountID(fd int) (uint64, error) {
	f, err := Cwd.Open("/proc/self/fdinfo/" + strconv.Itoa(fd))
	if err == unix.ENOENT || err == unix.EACCES || err == unix.EPERM {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	var buf [256]byte
	n, err := f.ReadAt(buf[:], 0)
	if n == 0 {
		return 0, err
	}
	_, rest, _ := bytes.Cut(buf[:n], []byte("mnt_id:\t"))
	digits, _, _ := bytes.Cut(rest, []byte("\n"))
	id, _ := strconv.ParseUint(string(digits), 10, 32)
	return id, nil
}

// isMountRoot needs no /proc. Renaming "." always fails, but the kernel first checks that both names
// are on one mount, so the error says whether the directory's parent is on another.
func isMountRoot(dir int) bool { return Dir(dir).Rename(".", Dir(dir), "../.") == unix.EXDEV }

// MountsBelow lists the mount points inside the directory at path, which must have no symlinks.
// Without /proc, it lists none.
func MountsBelow(path string) []string {
	table, _ := os.ReadFile("/proc/self/mountinfo")
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var points []string
	for line := range strings.Lines(string(table)) {
		if fields := strings.Split(line, " "); len(fields) > 4 {
			if point := unescape.Replace(fields[4]); strings.HasPrefix(point, path+"/") {
				points = append(points, point)
			}
		}
	}
	return points
}

// Project returns the quota project (XFS, ext4) that the directory gives its new entries, or 0. An
// entry of another project cannot be renamed into it.
func (d Dir) Project() uint32 {
	const (
		getAttributes  = 0x801c581f // FS_IOC_FSGETXATTR
		projectInherit = 0x200      // FS_XFLAG_PROJINHERIT
	)
	var x struct { // struct fsxattr
		flags, _, _, project uint32
		_                    [12]byte
	}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(d), getAttributes, uintptr(unsafe.Pointer(&x)))
	if errno != 0 || x.flags&projectInherit == 0 {
		return 0
	}
	return x.project
}

// SyncFSReportsErrors says whether File.SyncFS fails if data could not be written. It does from Linux
// 5.8. A sandbox may report a version whose calls it lacks, so statx must be that recent too.
func SyncFSReportsErrors() bool {
	var system unix.Utsname
	var x unix.Statx_t
	var major, minor int
	err := cmp.Or(unix.Uname(&system), unix.Statx(int(Cwd), "/", 0, unix.STATX_MNT_ID, &x))
	_, _ = fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor)
	return err == nil && x.Mask&unix.STATX_MNT_ID != 0 && (major > 5 || major == 5 && minor >= 8)
}
