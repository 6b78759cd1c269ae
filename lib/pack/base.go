package pack

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/archive"
	"github.com/stretcher/stretcher/lib/internal/archive/index"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/internal/release/checksum"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/internal/store"
	"github.com/stretcher/stretcher/lib/internal/store/location"
)

const (
	noBase          = "none"
	baseConnections = 6
)

// readBase returns the mtimes of the previous release, or nil if there is none.
// Any other failure is an error: without those mtimes, a changed file could get its
// old size and mtime, and a host that syncs with rsync would keep the old content.
func (k *packer) readBase(ctx context.Context, out *output) (*index.Times, error) {
	if k.options.Base == noBase {
		return nil, nil
	}
	url := cmp.Or(k.options.Base, k.stored.url(manifest.LatestName))
	text, err := k.client.ReadAll(ctx, url, manifest.MaxSize)
	if errors.Is(err, store.ErrNotFound) && k.options.Base != "" {
		k.log.Warnf("--base %s does not exist, so no mtimes are kept", redact.URL(url))
		return nil, nil
	} else if errors.Is(err, store.ErrNotFound) {
		k.log.Infof("no previous release at %s", redact.URL(url))
		return nil, nil
	}
	var times *index.Times
	if err == nil {
		times, err = k.baseTimes(ctx, out, text)
	}
	switch {
	case errors.Is(err, store.ErrNotFound):
		k.log.Warnf("the archive of the previous release is gone, so its mtimes cannot be kept")
		return nil, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("read the previous release: %w", context.Cause(ctx))
	case err != nil:
		const fix = "to pack without it, give --base none; hosts then download everything"
		return nil, hint.With(fmt.Errorf("read the previous release: %w", err), "%s",
			strings.TrimPrefix(hint.Of(err)+"; "+fix, "; "))
	}
	return times, nil
}

// baseTimes reads the mtimes from the index. If that is missing, damaged or for another
// archive, it reads them from the archive.
func (k *packer) baseTimes(ctx context.Context, out *output, text []byte) (*index.Times, error) {
	m, _, err := manifest.Preview(text)
	if err != nil {
		return nil, fmt.Errorf("its manifest: %w", err)
	} else if m.Src == "" || m.Checksum == "" {
		return nil, errors.New("its manifest does not spell out src and checksum")
	}
	src := m.Src
	if name, ok := k.served.name(src); ok && k.served != k.stored { // the build host may not reach the hosts' server
		src = k.stored.url(name)
	}
	indexURL := location.Beside(src, index.Suffix)
	data, _, err := k.client.Peek(ctx, indexURL, store.Span{Length: index.MaxSize}, store.Options{})
	if err == nil {
		if table, times, err := index.Decode(data); err == nil && hex.EncodeToString(table.Archive[:]) == m.Checksum {
			return times, nil
		}
	}
	k.log.Infof("the previous release has no usable index; reading its archive")
	file, err := out.createTemp()
	if err != nil {
		return nil, err
	}
	result, err := k.client.Download(ctx, src, fileSink{file.File.File}, store.Options{Connections: baseConnections})
	if err != nil {
		return nil, err
	}
	limits := archive.Limits{Entries: math.MaxInt64, Bytes: math.MaxInt64}
	previous := archive.File{Data: file, Size: result.Size, Sum: checksum.Sum(m.Checksum), Limits: limits}
	times, err := archiveTimes(ctx, previous)
	return times, hint.With(err, "check %s", redact.URL(src)) // replaces a hint that is meant for hosts
}

type fileSink struct{ *os.File }

func (s fileSink) Reset() error { return s.Truncate(0) }

// archiveTimes reads any archive that a host would deploy.
func archiveTimes(ctx context.Context, file archive.File) (*index.Times, error) {
	kinds := map[archive.Kind]byte{
		archive.Regular: tar.TypeReg, archive.HardLink: tar.TypeReg,
		archive.Directory: tar.TypeDir, archive.Symlink: tar.TypeSymlink,
		archive.FIFO: tar.TypeFifo, archive.CharDevice: tar.TypeChar, archive.BlockDevice: tar.TypeBlock,
	}
	reader := file.Open()
	defer reader.Close()
	type state struct {
		kind    byte
		content []byte
		mtime   int64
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
		s := state{kinds[e.Kind], []byte(e.Link), e.ModTime.Unix()}
		switch e.Kind {
		case archive.HardLink:
			s = states[e.Link]
		case archive.Regular:
			hash := sha256.New()
			if _, err := io.CopyBuffer(hash, reader, buffer); err != nil {
				return nil, err
			}
			s.content = hash.Sum(nil)
		}
		states[e.Path], paths = s, append(paths, e.Path) // if a path repeats, the last entry wins
	}
	times := new(index.Times)
	for _, path := range paths {
		s := states[path]
		times.Add(path, index.Identify(path, s.kind, s.content), s.mtime)
	}
	return times, nil
}
