package archive

import (
	"archive/tar"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

// extensions holds the headers that describe other entries and that Go's tar
// reader leaves to its caller.
type extensions struct {
	global map[string]string // from type g: for all later entries
	next   map[string]string // from Solaris tar's type X: for the next entry
}

// apply saves h if it is such a header. Otherwise h is an entry, and the saved headers are applied to
// it.
func (x *extensions) apply(h *tar.Header, body io.Reader) (isEntry bool, err error) {
	switch h.Typeflag {
	case 'V': // a volume label
		return false, nil
	case tar.TypeXGlobalHeader:
		x.global = h.PAXRecords
		return false, nil
	case 'X':
		x.next, err = readRecords(body)
		return false, err
	}
	for _, key := range []string{"uid", "gid", "uname", "gname", "mtime"} {
		if value, ok := x.global[key]; ok && h.PAXRecords[key] == "" {
			if err := setField(h, key, value); err != nil {
				return false, err
			}
		}
	}
	for key, value := range x.next {
		if err := setField(h, key, value); err != nil {
			return false, err
		}
	}
	x.next = nil
	return true, nil
}

// readRecords parses lines of the form "LENGTH key=value\n".
func readRecords(body io.Reader) (map[string]string, error) {
	data, err := io.ReadAll(io.LimitReader(body, 1<<20))
	if err != nil {
		return nil, err
	}
	records := map[string]string{}
	for rest := strings.TrimRight(string(data), "\x00"); rest != ""; {
		digits, _, _ := strings.Cut(rest, " ")
		length, err := strconv.Atoi(digits)
		if err != nil || length < len(digits)+2 || length > len(rest) {
			return nil, tar.ErrHeader
		}
		key, value, _ := strings.Cut(rest[len(digits)+1:length-1], "=")
		records[key], rest = value, rest[length:]
	}
	return records, nil
}

func setField(h *tar.Header, key, value string) (err error) {
	switch key {
	case "path":
		h.Name = value
	case "linkpath":
		h.Linkname = value
	case "uname":
		h.Uname = value
	case "gname":
		h.Gname = value
	case "uid":
		h.Uid, err = strconv.Atoi(value)
	case "gid":
		h.Gid, err = strconv.Atoi(value)
	case "mtime":
		var since time.Duration
		since, err = time.ParseDuration(value + "s")
		h.ModTime = time.Unix(0, 0).Add(since)
	case "size":
		if value != strconv.FormatInt(h.Size, 10) {
			err = tar.ErrHeader
		}
	}
	if err != nil {
		return fmt.Errorf("extended header has %s=%.40q: %w", key, value, err)
	}
	return nil
}
