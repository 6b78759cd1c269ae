package pack

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// openDirs holds an open directory for each level above the entry in hand, so that the cost of reaching
// an entry does not grow with its depth. Entries must come in the order of the walk.
type openDirs []*os.Root

// enter opens a directory, in place of the last one at its depth.
func (o *openDirs) enter(e entry) (dir *os.Root, err error) {
	o.closeFrom(e.depth)
	if e.depth == 0 {
		dir, err = os.OpenRoot(e.diskPath)
	} else {
		dir, err = o.parent(e).OpenRoot(e.info.Name())
	}
	if err != nil {
		return nil, pathError("open", e.diskPath, err)
	}
	*o = append(*o, dir)
	return dir, nil
}

func (o *openDirs) parent(e entry) *os.Root { return (*o)[e.depth-1] }

func (o *openDirs) closeFrom(depth int) {
	for _, dir := range (*o)[depth:] {
		_ = dir.Close()
	}
	*o = (*o)[:depth]
}

// list enters a directory, and returns what is in it, in the order of the names' bytes.
func (o *openDirs) list(e entry) ([]fs.DirEntry, error) {
	dir, err := o.enter(e)
	if err != nil {
		return nil, err
	}
	f, err := dir.Open(".")
	if err != nil {
		return nil, pathError("open", e.diskPath, err)
	}
	defer func() { _ = f.Close() }()
	children, err := f.ReadDir(-1)
	slices.SortFunc(children, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return children, err
}

// pathError puts the whole path in an error that has only the last name.
func pathError(action, path string, err error) error {
	if short, ok := errors.AsType[*fs.PathError](err); ok {
		err = short.Err
	}
	return &fs.PathError{Op: action, Path: path, Err: err}
}
