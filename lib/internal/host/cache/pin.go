package cache

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/release/checksum"
)

// reservationTime is how long an archive is kept for a job that never pins it: twice
// the time that st-apply waits for its lock by default.
const reservationTime = 2 * time.Hour

// Pin protects archives from pruning, and replaces the owner's earlier pins. The
// owner is the absolute path of a directory, and its pins last while that exists.
func (c *Cache) Pin(owner string, sums []checksum.Sum) error {
	if err := c.pin(owner, slices.Compact(slices.Sorted(slices.Values(sums)))); err != nil {
		return fmt.Errorf("pin the archives of %s: %w", owner, err)
	}
	return nil
}

func (c *Cache) pin(owner string, sums []checksum.Sum) error {
	if !filepath.IsAbs(owner) {
		return errors.New("not an absolute path")
	}
	owner = filepath.Clean(owner)
	path := c.path(pins, fmt.Sprintf("%x", sha256.Sum256([]byte(owner))))
	if len(sums) == 0 {
		return remove(path)
	}
	wasOwner, before, _ := readPin(path) // an unreadable pin is replaced
	if wasOwner == owner && slices.Equal(before, sums) {
		return nil
	}

	temp, err := c.createTemp()
	if err != nil {
		return err
	}
	defer temp.Discard()
	if _, err := temp.WriteString(formatPin(owner, sums)); err != nil {
		return err
	}
	return c.locked(unix.LOCK_SH, func() error {
		if err := temp.Commit(path, false); err != nil || gone(owner) {
			return err
		}
		// A newly pinned archive no longer needs this job's reservation. A reservation on an archive
		// that was already pinned belongs to another job, and stays.
		for _, sum := range sums {
			if !slices.Contains(before, sum) {
				_ = os.Remove(c.path(reservations, string(sum))) // or else it expires
			}
		}
		return nil
	})
}

// formatPin puts the owner last and unquoted, since a path may hold any bytes.
func formatPin(owner string, sums []checksum.Sum) string {
	var text strings.Builder
	for _, sum := range sums {
		text.WriteString(string(sum) + "\n")
	}
	return text.String() + "\n" + owner
}

// readPin returns no owner for a file that a power loss left incomplete.
func readPin(path string) (owner string, sums []checksum.Sum, err error) {
	data, err := os.ReadFile(path)
	list, owner, _ := strings.Cut(string(data), "\n\n")
	for sum := range strings.FieldsSeq(list) {
		sums = append(sums, checksum.Sum(sum))
	}
	return owner, sums, err
}

// gone reports whether the owner is known not to exist. A permission error does not count.
func gone(owner string) bool {
	_, err := os.Stat(owner)
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// reserve keeps an archive from the end of st-verify until st-apply pins it. No
// process spans that gap, so a lock cannot do it. It needs the shared lock.
func (c *Cache) reserve(sum checksum.Sum) error {
	path := c.path(reservations, string(sum))
	if err := os.Chtimes(path, time.Time{}, time.Now()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(path, nil, 0o600)
}
