package pack

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// entry is one thing to pack. It is in a directory on this machine, or else a member of an input file.
type entry struct {
	path     string // from the top, which is ""
	depth    int    // 0 for the top
	info     fs.FileInfo
	diskPath string
	member   *member
}

func (e entry) size() int64 {
	if !e.info.Mode().IsRegular() {
		return 0
	}
	return e.info.Size()
}

// target returns what a symlink points to.
func (e entry) target() (string, error) {
	if e.member != nil {
		return e.member.header.Linkname, nil
	}
	return os.Readlink(e.diskPath)
}

func (e entry) readAll() ([]byte, error) {
	if e.member != nil {
		return io.ReadAll(e.member.open())
	}
	return os.ReadFile(e.diskPath)
}

// has reports whether a directory of the input has something at a path below it, packed or not.
func (e entry) has(at string) bool {
	if e.member != nil {
		return e.member.find(at) != nil
	}
	_, err := os.Lstat(filepath.Join(e.diskPath, at))
	return err == nil
}
