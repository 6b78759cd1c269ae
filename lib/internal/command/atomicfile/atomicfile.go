// Package atomicfile replaces a file by writing a temporary one and renaming it, so
// that a reader sees the old content or the new, never a part.
//
// Syncing is the caller's choice. Without it the rename is still atomic for other
// processes, but a power loss can leave the file empty or torn.
package atomicfile

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
)

// File is a temporary file that is either committed or discarded.
type File struct {
	*os.File
	done bool // it was renamed or removed, so its name may be another file's by now
}

// Create makes a temporary file in dir, named prefix and a random number. The umask
// applies to perm. The caller defers Discard.
func Create(dir, prefix string, perm fs.FileMode) (*File, error) {
	return create(filepath.Join(dir, prefix+strconv.FormatUint(rand.Uint64(), 10)), perm)
}

func create(name string, perm fs.FileMode) (*File, error) {
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return nil, err
	}
	return &File{File: file}, nil
}

// Commit closes the file and renames it to path, or removes it if that fails. With
// sync, it returns once the content and the new name are on disk.
func (f *File) Commit(path string, sync bool) error {
	var err error
	if sync {
		err = f.Sync()
	}
	if err == nil {
		err = f.Close()
	}
	if err != nil {
		f.Discard()
		return err
	}
	f.done = true
	return Rename(f.Name(), path, sync)
}

// Discard closes and removes the file. After Commit it does nothing.
func (f *File) Discard() {
	if f.done {
		return
	}
	f.done = true
	_ = f.Close()
	_ = os.Remove(f.Name())
}

// Options say how Write replaces a file.
type Options struct {
	// Temp is the path of the temporary file. A fixed name means that crashes leave at
	// most one file behind. The caller must hold a lock that covers it.
	Temp string
	Perm fs.FileMode // the umask applies
	Sync bool        // return once the content and the new name are on disk
}

// Write replaces the file at path with data.
func Write(path string, data []byte, options Options) error {
	file, err := create(options.Temp, options.Perm)
	if errors.Is(err, fs.ErrExist) && os.Remove(options.Temp) == nil { // left by a crash
		file, err = create(options.Temp, options.Perm)
	}
	if err != nil {
		return err
	}
	defer file.Discard()
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.Commit(path, options.Sync)
}

// Rename moves a finished temporary file or symlink to path, or removes it if that
// fails. With sync, it returns once the new name is on disk.
func Rename(temp, path string, sync bool) error {
	if err := os.Rename(temp, path); err != nil {
		_ = os.Remove(temp)
		return err
	}
	if !sync {
		return nil
	}
	return SyncDir(filepath.Dir(path))
}
