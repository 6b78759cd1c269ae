package file

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/atomicfile"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/store/backend"
)

var temporary = regexp.MustCompile(`^` + regexp.QuoteMeta(tempPrefix) + `([0-9a-f]{8}-)?[0-9]+$`)

// Folder is the absolute path of a directory, with a slash at its end. Each change is on disk when its
// method returns, so a power loss keeps the order of the changes.
type Folder string

func (f Folder) path(name string) string { return string(f) + name }

// List implements backend.Folder. It leaves out what is neither a regular file, nor a symlink to one, nor a directory.
func (f Folder) List(context.Context) (backend.Listing, error) {
	listing := backend.Listing{Now: time.Now()}
	entries, err := os.ReadDir(string(f))
	if errors.Is(err, syscall.ENOTDIR) {
		return listing, hint.With(syscall.ENOTDIR, "give the folder that holds the releases")
	} else if err != nil {
		return listing, folderError(err)
	}
	for _, entry := range entries {
		name, symlink := entry.Name(), entry.Type()&fs.ModeSymlink != 0
		switch info, err := os.Stat(f.path(name)); {
		case errors.Is(err, fs.ErrNotExist), symlink && err != nil:
		case err != nil:
			return listing, folderError(err)
		case info.IsDir():
			listing.Folders = append(listing.Folders, name)
		case info.Mode().IsRegular():
			e := backend.Entry{
				Name: name, Size: info.Size(), Time: info.ModTime(), Version: versionOf(info),
				Symlink: symlink, Temporary: !symlink && temporary.MatchString(name),
			}
			if symlink {
				e.Target = f.target(name)
			}
			listing.Files = append(listing.Files, e)
		}
	}
	return listing, nil
}

// target returns the name of the file in this folder that a symlink leads to, or "".
func (f Folder) target(name string) string {
	dir, _ := filepath.EvalSymlinks(string(f))
	path, err := filepath.EvalSymlinks(f.path(name))
	if err != nil || filepath.Dir(path) != dir {
		return ""
	}
	return filepath.Base(path)
}

// Copy implements backend.Folder. It makes a hard link where it can, which needs no room on a full disk.
func (f Folder) Copy(ctx context.Context, from backend.Entry, to string) error {
	if os.Link(f.path(from.Name), f.path(to)) == nil {
		return atomicfile.SyncDir(string(f))
	}
	source, err := os.Open(f.path(from.Name))
	if err != nil {
		return folderError(err)
	}
	defer func() { _ = source.Close() }()
	return folderError(Upload(ctx, Object(f.path(to)), &backend.Upload{Data: source, Size: from.Size}))
}

// Delete implements backend.Folder.
func (f Folder) Delete(_ context.Context, e backend.Entry) error {
	info, err := os.Lstat(f.path(e.Name))
	if err == nil && e.Version != "" && e.Version != versionOf(info) {
		return backend.ErrChanged
	}
	if err == nil {
		err = syscall.Unlink(f.path(e.Name))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return folderError(err)
	}
	return atomicfile.SyncDir(string(f))
}

func folderError(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return hint.With(fileError(err), "run this as a user who may read and write the directory")
	}
	return fileError(err)
}
