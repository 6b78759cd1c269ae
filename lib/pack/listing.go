package pack

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io"

	"github.com/stretcher/stretcher/lib/internal/archive"
	"github.com/stretcher/stretcher/lib/internal/archive/index"
	"github.com/stretcher/stretcher/lib/internal/command/atomicfile"
	"github.com/stretcher/stretcher/lib/internal/release/checksum"
)

// readContents returns what an index says about the entries of any archive that a host would deploy.
func readContents(ctx context.Context, file *atomicfile.Claimed, size int64, sum checksum.Sum) (*index.Times, error) {
	reader := archive.File{Data: file, Size: size, Sum: sum, Limits: noLimits}.Open()
	defer reader.Close()
	type state struct {
		header  *tar.Header
		content []byte // as index.Identify takes it
	}
	var paths []string
	states, buffer := map[string]state{}, make([]byte, 64<<10)
	for {
		e, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err := cmp.Or(context.Cause(ctx), err); err != nil {
			return nil, err
		}
		s := state{header: headerOf(e)}
		switch e.Kind {
		case archive.HardLink:
			if linked, ok := states[e.Link]; ok {
				s = linked
			}
		case archive.Symlink:
			s.content = []byte(e.Link)
		case archive.Regular:
			hash := sha256.New()
			if _, err := io.CopyBuffer(hash, reader, buffer); err != nil {
				return nil, err
			}
			s.content = hash.Sum(nil)
		}
		if _, repeated := states[e.Path]; !repeated {
			paths = append(paths, e.Path)
		}
		states[e.Path] = s // if a path repeats, the last entry wins
	}
	times := new(index.Times)
	for _, path := range paths {
		s := states[path]
		id := index.Identify(path, s.header.Typeflag, s.content)
		times.Add(path, id, s.header.ModTime.Unix())
		times.List(index.Describe(path, id, s.header))
	}
	return times, nil
}

func headerOf(e archive.Entry) *tar.Header {
	h := &tar.Header{
		Typeflag: typeFlags[e.Kind], Mode: int64(e.Mode), Size: e.Size, ModTime: e.ModTime,
		Uid: int(e.UID), Gid: int(e.GID), Uname: e.User, Gname: e.Group,
		Devmajor: int64(e.Major), Devminor: int64(e.Minor),
	}
	if e.Kind == archive.Symlink {
		h.Linkname = e.Link
	}
	return h
}
