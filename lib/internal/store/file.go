package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

// file is the backend for file://: an absolute path.
type file string

func newFile(l location) (Object, error) {
	if l.host != "" && !strings.EqualFold(l.host, "localhost") || l.path == "" {
		return nil, hint.With(errors.New("the URL does not name an absolute path"), "write three slashes, as in file:///srv/app.tar.gz")
	}
	return file(l.path), nil
}

func (f file) Open(ctx context.Context, want Range) (*Part, error) {
	// Without O_NONBLOCK, opening a FIFO would wait for a writer.
	opened, err := os.OpenFile(string(f), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, fileError(err)
	}
	part, err := filePart(ctx, opened, want)
	if err != nil {
		_ = opened.Close()
	}
	return part, err
}

func filePart(ctx context.Context, opened *os.File, want Range) (*Part, error) {
	info, err := opened.Stat()
	if err != nil {
		return nil, fileError(err)
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	version := fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano())
	if want.Version != "" && want.Version != version {
		return nil, ErrChanged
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
	return &Part{Body: body{read, opened.Close}, Ranged: !want.whole(), Size: info.Size(), Version: version}, nil
}

// fileError drops the path, which the URL already gives.
func fileError(err error) error {
	pathErr, ok := errors.AsType[*fs.PathError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return ErrNotFound
	case errors.Is(err, syscall.ESTALE): // replaced on an NFS server
		return transient{error: pathErr.Err}
	default:
		return pathErr.Err
	}
}
