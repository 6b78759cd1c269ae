package atomicfile

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"golang.org/x/sys/unix"
)

// Claimed is a temporary file in a directory that other processes write to as well. It stays locked
// until Discard, which tells it from a file that a killed process has left.
type Claimed struct {
	*File
	lock *os.File // a second descriptor, because Commit closes the first one before the rename
}

// Claim is like Create, for a file that RemoveAbandoned must leave alone.
func Claim(dir, prefix string, perm fs.FileMode) (*Claimed, error) {
	for {
		file, err := Create(dir, prefix+machineTag(), perm)
		if err != nil {
			return nil, err
		}
		fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			file.Discard()
			return nil, fmt.Errorf("lock %s: %w", file.Name(), err)
		}
		claimed := &Claimed{file, os.NewFile(uintptr(fd), file.Name())}
		// Any other error is that of a filesystem without locks, where RemoveAbandoned gets none either.
		taken := errors.Is(tryLock(claimed.lock), unix.EWOULDBLOCK)
		if _, err := os.Lstat(file.Name()); !taken && !errors.Is(err, fs.ErrNotExist) {
			return claimed, nil
		}
		claimed.Discard() // RemoveAbandoned found it before it was locked
	}
}

// Discard removes the file, unless it is committed, and releases the lock.
func (c *Claimed) Discard() {
	c.File.Discard()
	_ = c.lock.Close()
}

// abandonedAfter is how long a file must go unwritten if a free lock proves nothing: the locks of a
// network filesystem may not reach other machines, and release 1.0.0 took none.
const abandonedAfter = time.Hour

// RemoveAbandoned removes the temporary files with this prefix that killed processes have left in dir.
// It skips those that it cannot open, lock or remove.
func RemoveAbandoned(dir, prefix string) {
	temporary := regexp.MustCompile(`^` + regexp.QuoteMeta(prefix) + `([0-9a-f]{8}-)?[0-9]+$`)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if match := temporary.FindStringSubmatch(entry.Name()); match != nil && entry.Type().IsRegular() {
			removeIfAbandoned(filepath.Join(dir, entry.Name()), match[1] == machineTag())
		}
	}
}

func removeIfAbandoned(path string, fromThisMachine bool) {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0) // NFS locks need write access
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err == nil && (fromThisMachine || time.Since(info.ModTime()) > abandonedAfter) && tryLock(file) == nil {
		_ = os.Remove(path)
	}
}

func tryLock(file *os.File) error { return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

// machineTag is the part of a file's name that says which running kernel holds its lock.
func machineTag() string {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		name, _ := os.Hostname()
		id = []byte(name)
	}
	return fmt.Sprintf("%08x-", crc32.ChecksumIEEE(id))
}
