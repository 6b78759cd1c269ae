package cache

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/release/checksum"
)

// sourceLine is a digest, since a URL's path can be a secret too.
func sourceLine(url string) string { return fmt.Sprintf("%x\n", sha256.Sum256([]byte(url))) }

// CameFromElsewhere reports whether an archive is known to have come only from other URLs than this.
func (c *Cache) CameFromElsewhere(sum checksum.Sum, url string) bool {
	known, _ := os.ReadFile(c.path(sources, string(sum)))
	return len(known) > 0 && !strings.Contains(string(known), sourceLine(url))
}

// NoteSource records that a URL has given this archive.
func (c *Cache) NoteSource(sum checksum.Sum, url string) error {
	file, err := os.OpenFile(c.path(sources, string(sum)), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return writeError(err)
	}
	_, err = file.WriteString(sourceLine(url))
	return writeError(errors.Join(err, file.Close()))
}
