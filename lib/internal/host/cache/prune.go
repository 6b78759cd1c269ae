package cache

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/release/checksum"
)

// Prune removes archives, least recently used first, until those that are not
// pinned take no more than limit bytes. Reserved archives count, but stay.
func (c *Cache) Prune(limit int64) error {
	if err := c.locked(unix.LOCK_EX, func() error { return errors.Join(c.sweep(), c.evict(limit)) }); err != nil {
		return fmt.Errorf("prune the cache: %w", err)
	}
	return nil
}

// Reclaim is for a full disk. It removes every archive, reserved or not, unless keep, which is
// given the owners that have pinned it, says otherwise. It returns how many it has removed.
func (c *Cache) Reclaim(keep func(sum checksum.Sum, owners []string) bool) (removed int, err error) {
	err = c.locked(unix.LOCK_EX, func() error {
		pinned, err := c.pinned()
		if err != nil {
			return err
		}
		files, err := c.list(archives)
		for _, file := range files {
			if sum := checksum.Sum(file.Name()); err == nil && !keep(sum, pinned[sum]) {
				err = c.removeArchive(sum)
				removed++
			}
		}
		return errors.Join(err, c.sweep())
	})
	if err != nil {
		err = fmt.Errorf("make room in the cache: %w", err)
	}
	return removed, err
}

func (c *Cache) removeArchive(sum checksum.Sum) error {
	return errors.Join(remove(c.Path(sum)), remove(c.path(urls, string(sum))))
}

func (c *Cache) evict(limit int64) error {
	pinned, err := c.pinned()
	if err != nil {
		return err
	}
	reserved, err := c.reserved()
	if err != nil {
		return err
	}
	files, err := c.list(archives)
	if err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(f fs.FileInfo) bool { return pinned[checksum.Sum(f.Name())] != nil })
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })

	var total int64
	for _, file := range files {
		total += file.Size()
	}
	for _, file := range files {
		if sum := checksum.Sum(file.Name()); total > limit && !reserved[sum] {
			if err := c.removeArchive(sum); err != nil {
				return err
			}
			total -= file.Size()
		}
	}
	return nil
}

// pinned returns the owners of each archive that has any, and drops the pins of owners that are gone.
func (c *Cache) pinned() (map[checksum.Sum][]string, error) {
	files, err := c.list(pins)
	if err != nil {
		return nil, err
	}
	set := map[checksum.Sum][]string{}
	for _, file := range files {
		path := c.path(pins, file.Name())
		owner, sums, err := readPin(path)
		if errors.Is(err, fs.ErrNotExist) || err == nil && gone(owner) {
			sums, err = nil, remove(path)
		}
		if err != nil {
			return nil, err
		}
		for _, sum := range sums {
			set[sum] = append(set[sum], owner)
		}
	}
	return set, nil
}

// reserved returns the archives of jobs in flight, and drops the reservations that have expired.
func (c *Cache) reserved() (map[checksum.Sum]bool, error) {
	files, err := c.list(reservations)
	if err != nil {
		return nil, err
	}
	set := map[checksum.Sum]bool{}
	for _, file := range files {
		if time.Since(file.ModTime()).Abs() < reservationTime { // the clock may have been set back
			set[checksum.Sum(file.Name())] = true
		} else if err := remove(c.path(reservations, file.Name())); err != nil {
			return nil, err
		}
	}
	return set, nil
}

// list returns the files of one directory, each of which is named by a digest.
func (c *Cache) list(sub string) ([]fs.FileInfo, error) {
	entries, err := os.ReadDir(c.path(sub, ""))
	var files []fs.FileInfo
	for _, entry := range entries {
		if _, err := checksum.Parse(entry.Name()); err != nil || !entry.Type().IsRegular() {
			continue
		}
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	return files, err
}
