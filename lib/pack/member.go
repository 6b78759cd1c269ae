package pack

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

// An input file is never unpacked to disk, where modes, owners and devices would need root, and where its
// names and links could do harm. Its members form a tree in memory, and their contents lie in a spool.

// maxName is the longest name that a host's filesystem takes, and maxTarget the longest target of a symlink.
const maxName, maxTarget = 255, 4095

// member is a file, directory or link of an input file.
type member struct {
	header   tar.Header // without the name
	content  spooled    // of a regular file
	children map[string]*member
	implied  bool // a directory that has no entry of its own in the input
}

func impliedDir() *member {
	header := tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}
	return &member{header: header, children: map[string]*member{}, implied: true}
}

func (m *member) isDir() bool { return m.header.Typeflag == tar.TypeDir }

func (m *member) open() io.Reader {
	return io.NewSectionReader(m.content.file, m.content.offset, m.content.size)
}

func (m *member) names() []string { return slices.Sorted(maps.Keys(m.children)) }

// find returns the member at a path below m, following no symlink, or nil.
func (m *member) find(at string) *member {
	for name := range strings.SplitSeq(at, "/") {
		m = m.children[name]
		if m == nil {
			break
		}
	}
	return m
}

// put adds a member at a clean path below the top directory m, by the rules that hosts have for an
// archive: missing parents are implied, and of two entries with one path the later wins.
func (m *member) put(at string, next *member) error {
	if err := checkMember(at, &next.header); err != nil {
		return fmt.Errorf("entry %.200q %w", at, err)
	}
	dirPath, name := path.Split(at)
	old, dir := m, m
	if at != "" {
		var err error
		dir, err = m.makeDirs(dirPath)
		if err != nil {
			return fmt.Errorf("entry %q %w", at, err)
		}
		old = dir.children[name]
	}
	switch {
	case old != nil && old.isDir() && next.isDir():
		old.header, old.implied = next.header, false
		return nil
	case at == "":
		return errors.New("a file has no name")
	case old != nil && len(old.children) > 0:
		return fmt.Errorf("entry %q is both a directory with content and a file", at)
	case next.isDir():
		next.children = map[string]*member{}
	case next.header.Typeflag == tar.TypeSymlink:
		next.header.Mode = 0o777 // as on Linux, whichever system made the input
	}
	dir.children[name] = next
	return nil
}

// checkMember refuses what no host could create. Its errors are worded to follow the entry's name.
func checkMember(at string, h *tar.Header) error {
	for name := range strings.SplitSeq(at, "/") {
		if len(name) > maxName {
			return fmt.Errorf("has a name of more than %d bytes", maxName)
		}
	}
	switch {
	case strings.Contains(at+h.Linkname, "\x00"):
		return errors.New("has a NUL byte in its name or target")
	case h.Typeflag == tar.TypeSymlink && (h.Linkname == "" || len(h.Linkname) > maxTarget):
		return fmt.Errorf("is a symlink whose target is empty or longer than %d bytes", maxTarget)
	}
	return nil
}

// makeDirs takes a path that is empty or ends in a slash. Its errors are worded to follow the entry's name.
func (m *member) makeDirs(at string) (*member, error) {
	for rest := at; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		if m.children[name] == nil {
			m.children[name] = impliedDir()
		}
		m = m.children[name]
		switch soFar := at[:len(at)-len(rest)-1]; {
		case m.header.Typeflag == tar.TypeSymlink:
			return nil, hint.With(fmt.Errorf("would be written through the symlink %q", soFar),
				"pack the file under its real path")
		case !m.isDir():
			return nil, fmt.Errorf("lies below %q, which is not a directory", soFar)
		}
	}
	return m, nil
}

// dateImplied gives each implied directory the newest mtime in it, and not the time of day, so that
// one input always gives the same archive.
func (m *member) dateImplied() {
	newest := time.Unix(0, 0)
	for _, child := range m.children {
		child.dateImplied()
		if child.header.ModTime.After(newest) {
			newest = child.header.ModTime
		}
	}
	if m.implied {
		m.header.ModTime = newest
	}
}

// dropAppleDouble removes the files in which macOS archives extended attributes, and counts them. Its tar
// puts ._NAME beside each file, and its zip puts them all below __MACOSX.
func (m *member) dropAppleDouble(inMacDir bool) (dropped int) {
	for name, child := range m.children {
		isMacDir := child.isDir() && (inMacDir || name == "__MACOSX")
		dropped += child.dropAppleDouble(isMacDir)
		if strings.HasPrefix(name, "._") && child.startsWith("\x00\x05\x16\x07") {
			delete(m.children, name)
			dropped++
		} else if isMacDir && len(child.children) == 0 {
			delete(m.children, name)
		}
	}
	return dropped
}

func (m *member) startsWith(magic string) bool {
	return m.header.Typeflag == tar.TypeReg && startsWith(m.open(), magic)
}

func startsWith(r io.Reader, magic string) bool {
	head := make([]byte, len(magic))
	_, err := io.ReadFull(r, head)
	return err == nil && string(head) == magic
}
