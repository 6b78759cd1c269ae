package cache

import (
	"io/fs"
	"slices"

	"github.com/stretcher/stretcher/lib/internal/release/checksum"
)

// Recent lists the cached archives, the last used first. They are neither hashed
// nor reserved, so any of them may be damaged, or gone by the time it is opened.
func (c *Cache) Recent() ([]checksum.Sum, error) {
	files, err := c.list(archives)
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	sums := make([]checksum.Sum, len(files))
	for i, file := range files {
		sums[i] = checksum.Sum(file.Name())
	}
	return sums, err
}
