package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

// Kind is the type of an entry.
type Kind uint8

// The kinds of entry.
const (
	Regular Kind = iota
	Directory
	Symlink
	HardLink
	FIFO
	CharDevice
	BlockDevice
)

// maxPath is the longest path that system calls take, and so that tar can extract.
const maxPath = 4095

// Entry is one file, directory or link in a tar archive.
type Entry struct {
	Path         string // relative and clean; "" is the top directory
	Kind         Kind
	Mode         uint32 // permission bits, with setuid, setgid and sticky
	UID, GID     int64  // as written, which may be beyond what a host allows
	User, Group  string
	ModTime      time.Time
	Size         int64  // of a regular file
	Link         string // a symlink's target as written, the Path that a hard link repeats, or OwnerMark
	Major, Minor uint32
}

func newEntry(h *tar.Header) (Entry, error) {
	name, err := CleanPath(h.Name)
	if err != nil {
		return Entry{}, fmt.Errorf("entry %.200q %w", h.Name, err)
	}
	e := Entry{
		Path: name, Mode: uint32(h.Mode & 0o7777), ModTime: h.ModTime,
		UID: int64(h.Uid), GID: int64(h.Gid), User: h.Uname, Group: h.Gname,
	}
	switch h.Typeflag {
	case tar.TypeDir, 'D': // D: a directory in an incremental dump
		e.Kind = Directory
		if name == "" && h.Linkname == OwnerMark {
			e.Link = OwnerMark
		}
	case tar.TypeSymlink:
		e.Kind, e.Link = Symlink, h.Linkname
	case tar.TypeLink:
		e.Kind = HardLink
		e.Link, err = CleanPath(h.Linkname)
		if err != nil {
			return Entry{}, fmt.Errorf("entry %q is a hard link to %.200q, which %w", h.Name, h.Linkname, err)
		}
	case tar.TypeFifo:
		e.Kind = FIFO
	case tar.TypeChar:
		e.Kind, e.Major, e.Minor = CharDevice, uint32(h.Devmajor), uint32(h.Devminor)
	case tar.TypeBlock:
		e.Kind, e.Major, e.Minor = BlockDevice, uint32(h.Devmajor), uint32(h.Devminor)
	case 'M':
		return Entry{}, hint.With(fmt.Errorf("entry %q continues from another volume", h.Name),
			"pack the release as a single archive")
	default: // tar takes any other type for a file, and a final slash for a directory
		e.Size = h.Size
		if strings.HasSuffix(h.Name, "/") {
			e.Kind, e.Size = Directory, 0
		}
	}
	if e.Path == "" && e.Kind != Directory {
		return Entry{}, fmt.Errorf("entry %q would replace dest itself", h.Name)
	}
	return e, nil
}

// CleanPath drops a leading slash, as tar does. Its errors are worded to follow the entry's name.
func CleanPath(name string) (string, error) {
	if strings.Contains(name, "..") && slices.Contains(strings.Split(name, "/"), "..") {
		return "", errors.New("would leave dest")
	}
	clean := path.Clean("/" + name)[1:]
	if len(clean) > maxPath {
		return "", fmt.Errorf("is longer than %d bytes", maxPath)
	}
	return clean, nil
}
