// Package file is the backend for file:// URLs.
package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/stretcher/stretcher/lib/internal/store/backend"
	"github.com/stretcher/stretcher/lib/internal/store/location"
)

// Object is an absolute path.
type Object string

// New returns the object at a file URL.
func New(l location.Location) (backend.Object, error) {
	path, err := l.FilePath()
	return Object(path), err
}

// Open implements backend.Object.
func (o Object) Open(ctx context.Context, want backend.Range) (*backend.Part, error) {
	// Without O_NONBLOCK, opening a FIFO would wait for a writer.
	opened, err := os.OpenFile(string(o), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, fileError(err)
	}
	part, err := readPart(ctx, opened, want)
	if err != nil {
		_ = opened.Close()
	}
	return part, err
}

func readPart(ctx context.Context, opened *os.File, want backend.Range) (*backend.Part, error) {
	info, err := opened.Stat()
	if err != nil {
		return nil, fileError(err)
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	version := versionOf(info)
	if want.Version != "" && want.Version != version {
		return nil, backend.ErrChanged
	}
	length := max(info.Size()-want.Offset, 0)
	if want.Length > 0 {
		length = min(length, want.Length)
	}
	section := io.NewSectionReader(opened, want.Offset, length)
	read := func(p []byte) (int, error) {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		n, err := section.Read(p)
		return n, fileError(err)
	}
	return &backend.Part{Body: backend.Body(read, opened.Close), Ranged: !want.Whole(), Size: info.Size(),
		Version: version}, nil
}

func versionOf(info fs.FileInfo) string {
	return fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano())
}

// fileError drops the path, which the URL already gives.
func fileError(err error) error {
	pathErr, ok := errors.AsType[*fs.PathError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return backend.ErrNotFound
	case errors.Is(err, syscall.ESTALE): // replaced on an NFS server
		return backend.Transient{Err: pathErr.Err}
	default:
		return pathErr.Err
	}
}
