package cache

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/release/checksum"
)

// urlLine is a digest, since a URL's path can be a secret too.
func urlLine(url string) string { return fmt.Sprintf("%x\n", sha256.Sum256([]byte(url))) }

// OnlyFromOtherURLs reports whether an archive has recorded URLs, and this is not one of them.
func (c *Cache) OnlyFromOtherURLs(sum checksum.Sum, url string) bool {
	known, _ := os.ReadFile(c.path(urls, string(sum)))
	return len(known) > 0 && !strings.Contains(string(known), urlLine(url))
}

// RecordURL records that the archive was downloaded from a URL.
func (c *Cache) RecordURL(sum checksum.Sum, url string) error {
	file, err := os.OpenFile(c.path(urls, string(sum)), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return writeError(err)
	}
	_, err = file.WriteString(urlLine(url))
	return writeError(errors.Join(err, file.Close()))
}
