// Package cache keeps downloaded archives on disk, under their checksums.
//
// Nothing here is synced to disk: an archive is hashed again whenever it is
// looked up, so a power loss costs at most a download.
package cache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/release/checksum"
)

// The version of the cache's format, and the directories below it.
const (
	version      = "v1"
	archives     = "archives"
	partials     = "partial"
	pins         = "pins"
	reservations = "leases"
	urls         = "sources" // for each archive, digests of the URLs it came from
)

// Cache is a cache directory. Any number of processes may use it at once.
type Cache struct{ root string }

// Open returns the cache in dir, creating it if need be.
func Open(dir string) (*Cache, error) {
	c := &Cache{root: filepath.Join(dir, version)}
	for _, sub := range []string{archives, partials, pins, reservations, urls} {
		if err := os.MkdirAll(c.path(sub, ""), 0o700); err != nil {
			return nil, hint.With(fmt.Errorf("open the cache: %w", err), "choose another directory with --cache-dir")
		}
	}
	return c, nil
}

// Path is where the archive with this checksum is, if the cache has it.
func (c *Cache) Path(sum checksum.Sum) string { return c.path(archives, string(sum)) }

func (c *Cache) path(sub, name string) string { return filepath.Join(c.root, sub, name) }

// ErrMiss reports that the cache does not have an archive.
var ErrMiss = errors.New("not in the cache")

// Lookup hashes a cached archive, reserves it for the caller's job and returns its
// size. Any error but ErrMiss, or the end of ctx, means that the copy is damaged.
func (c *Cache) Lookup(ctx context.Context, sum checksum.Sum) (int64, error) {
	var file *os.File
	err := c.locked(unix.LOCK_SH, func() (err error) {
		file, err = os.Open(c.Path(sum))
		if err != nil {
			return err
		}
		return c.reserve(sum)
	})
	if file != nil {
		defer func() { _ = file.Close() }()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return 0, ErrMiss
	} else if err != nil {
		return 0, err
	}

	stop := context.AfterFunc(ctx, func() { _ = file.Close() })
	defer stop()
	hash := sum.NewHash()
	size, err := digest(hash, file)
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	} else if err != nil {
		return 0, err
	} else if err := sum.Check(hash); err != nil {
		return 0, err
	}
	_ = os.Chtimes(c.Path(sum), time.Time{}, time.Now()) // only the order of pruning depends on it
	return size, nil
}

// locked runs do under the cache's lock. Removing files takes it exclusively. Creating,
// reserving or pinning a file takes it shared. It is never held across slow work.
func (c *Cache) locked(how int, do func() error) error {
	lock, err := os.OpenFile(filepath.Join(c.root, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := flock(lock, how); err != nil {
		return err
	}
	return do()
}

func flock(file *os.File, how int) error {
	for {
		if err := unix.Flock(int(file.Fd()), how); err == nil {
			return nil
		} else if !errors.Is(err, unix.EINTR) {
			return &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
		}
	}
}

// remove is os.Remove for a file that another process may have removed first.
func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
