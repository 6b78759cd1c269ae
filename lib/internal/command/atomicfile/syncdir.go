package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// SyncDir returns once the names in a directory are on disk. A filesystem that cannot
// sync a directory, as some network filesystems cannot, is not an error.
func SyncDir(path string) error {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if errors.Is(err, unix.EACCES) { // writable but not readable, so only a global sync reaches it
		unix.Sync()
		return nil
	}
	if err == nil {
		err = dir.Sync()
		_ = dir.Close()
	}
	if err == nil || errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return fmt.Errorf("sync %s: %w", path, err)
}
