package cache

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/command/atomicfile"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/release/checksum"
)

// Partial is an archive being downloaded into the cache. It may be written in any order,
// and is hashed meanwhile, up to its first gap.
type Partial struct {
	cache *Cache
	sum   checksum.Sum
	file  *atomicfile.File

	follower   *follower
	hashResult func() error // waits for the hashing to end
}

// Create starts an archive that should have this checksum. The caller must Close it.
func (c *Cache) Create(sum checksum.Sum) (*Partial, error) {
	// Leftovers go first, since they may be what fills the disk. Prune reports those that stay.
	_ = c.locked(unix.LOCK_EX, c.sweep)
	file, err := c.createTemp()
	if err != nil {
		return nil, writeError(err)
	}
	p := &Partial{cache: c, sum: sum, file: file}
	p.startHashing()
	return p, nil
}

func (p *Partial) startHashing() {
	p.follower = follow(p.file.File)
	p.hashResult = sync.OnceValue(func() error {
		hash := p.sum.NewHash()
		if _, err := digest(hash, p.follower); err != nil {
			return fmt.Errorf("hash the archive: %w", err)
		}
		return p.sum.Check(hash)
	})
	go func(hashResult func() error) { _ = hashResult() }(p.hashResult)
}

func (p *Partial) stopHashing() {
	p.follower.end(errAbandoned)
	_ = p.hashResult()
}

// WriteAt stores bytes that were not written before. Calls may overlap each
// other in time, but not a call of another method.
func (p *Partial) WriteAt(data []byte, offset int64) (int, error) {
	n, err := p.file.WriteAt(data, offset)
	if n > 0 {
		if err := p.follower.wrote(extent{offset, offset + int64(n)}); err != nil {
			return 0, err
		}
	}
	return n, writeError(err)
}

// Reset discards what has been written.
func (p *Partial) Reset() error {
	p.stopHashing()
	p.startHashing()
	return writeError(p.file.Truncate(0))
}

// Commit puts the archive at its Path and reserves it for the caller's job, or
// returns a checksum.Mismatch.
func (p *Partial) Commit() error {
	p.follower.end(nil)
	if err := p.hashResult(); err != nil {
		return err
	}
	return writeError(p.cache.locked(unix.LOCK_SH, func() error {
		if err := p.cache.reserve(p.sum); err != nil {
			return err
		}
		return p.file.Commit(p.cache.Path(p.sum), false)
	}))
}

// Close removes the file, unless it was committed.
func (p *Partial) Close() {
	p.stopHashing()
	p.file.Discard()
}

// createTemp returns a new file, locked to show that its writer is alive. Commit it
// under the cache's shared lock: closing the file unlocks it, and sweep would remove it.
func (c *Cache) createTemp() (file *atomicfile.File, err error) {
	err = c.locked(unix.LOCK_SH, func() error {
		file, err = atomicfile.Create(c.path(partials, ""), "", 0o600)
		if err != nil {
			return err
		}
		if err := flock(file.File, unix.LOCK_EX); err != nil {
			file.Discard()
			return err
		}
		return nil
	})
	return file, err
}

// sweep removes the partial files of dead processes. It needs the exclusive lock.
func (c *Cache) sweep() error {
	entries, err := os.ReadDir(c.path(partials, ""))
	for _, entry := range entries {
		file, openErr := os.OpenFile(c.path(partials, entry.Name()), os.O_RDWR, 0)
		if openErr != nil {
			continue
		}
		if flock(file, unix.LOCK_EX|unix.LOCK_NB) == nil {
			err = errors.Join(err, remove(file.Name()))
		}
		_ = file.Close()
	}
	return err
}

func writeError(err error) error {
	if err == nil {
		return nil
	}
	return hint.With(fmt.Errorf("store in the cache: %w", err),
		"make room there, or choose another directory with --cache-dir")
}
