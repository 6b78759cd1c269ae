package pack

import (
	"archive/tar"
	"context"
	"fmt"
	"io"

	"github.com/stretcher/stretcher/lib/internal/archive"
)

var typeFlags = map[archive.Kind]byte{
	archive.Regular: tar.TypeReg, archive.Directory: tar.TypeDir, archive.Symlink: tar.TypeSymlink,
	archive.FIFO: tar.TypeFifo, archive.CharDevice: tar.TypeChar, archive.BlockDevice: tar.TypeBlock,
}

func (in *input) readTar(ctx context.Context) error {
	r := in.asTar().Open()
	defer r.Close()
	for ctx.Err() == nil {
		e, err := r.Next()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		m, err := in.tarMember(ctx, e, r)
		if err == nil {
			err = in.top.put(e.Path, m)
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func (in *input) tarMember(ctx context.Context, e archive.Entry, content io.Reader) (m *member, err error) {
	if e.Kind == archive.HardLink { // it becomes a copy, as one in a directory does
		origin := in.top.find(e.Link)
		if origin == nil || origin.isDir() {
			return nil, fmt.Errorf("entry %q is a hard link to %q, which is no earlier file in the archive",
				e.Path, e.Link)
		}
		return new(*origin), nil
	}
	m = &member{header: *headerOf(e)}
	if e.Kind == archive.Regular {
		m.content, err = in.spool.add(ctx, content, uint64(e.Size))
	}
	return m, err
}
