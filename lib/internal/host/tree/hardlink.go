package tree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/archive"
)

// addHardLink adds a hard link. In a whole tree it stays one; otherwise it becomes
// a copy, as under rsync -a.
func (l *loader) addHardLink(parent *node, name string, e archive.Entry) error {
	origin := l.lookUp(e.Link)
	if origin == nil || origin.dir != nil {
		return fmt.Errorf("entry %q is a hard link to %q, which is no earlier file in the archive", e.Path, e.Link)
	}
	n, err := l.newNode(parent, name, e.Path, origin.attrs)
	if err != nil {
		return err
	}
	n.entry = origin.entry
	if n.excluded {
		return nil
	}
	if n.size == 0 && (!l.spec.Whole || n.kind() != unix.S_IFREG) {
		return l.pool.submit(n, nil)
	}
	if err := l.pool.drain(); err != nil {
		return err
	}
	onDisk := !origin.excluded && (!origin.staged || !l.spec.DryRun)
	if l.spec.Whole && onDisk {
		return l.writer.link(n, origin)
	}
	l.copied += n.size
	if l.copied > l.spec.Archive.Limits.Bytes {
		return l.spec.Archive.Limits.TooLarge()
	}
	if onDisk {
		if done, err := l.copyFrom(n, origin); done {
			return err
		}
	}
	l.needContent[n.entry] = append(l.needContent[n.entry], n)
	return nil
}

// copyFrom fills n from a file that is known to have its content, if that can be read.
func (l *loader) copyFrom(n, origin *node) (done bool, err error) {
	f, err := l.writer.openFile(origin)
	if err != nil {
		return false, nil
	}
	defer func() { _ = f.Close() }()
	err = l.writer.put(n, content{rest: io.NewSectionReader(f, 0, n.size)})
	if info, _ := f.Stat(); info != origin.found {
		return true, errStale
	}
	return true, err
}

// fillLinks reads the archive again for the hard links whose target is not on disk to copy from.
func (l *loader) fillLinks() error {
	if len(l.needContent) == 0 {
		return nil
	}
	spool, err := os.CreateTemp("", "stretcher-link-")
	if err != nil {
		return fmt.Errorf("copy a hard link: %w", err)
	}
	defer func() { _ = spool.Close() }()
	_ = os.Remove(spool.Name())

	return l.reread(func(entry uint32, body io.Reader) error {
		if len(l.needContent[entry]) == 0 {
			return nil
		}
		if _, err := io.Copy(io.NewOffsetWriter(spool, 0), body); err != nil {
			return fmt.Errorf("copy a hard link: %w", err)
		}
		for _, n := range l.needContent[entry] {
			if n.excluded {
				continue
			}
			if err := l.writer.put(n, content{rest: io.NewSectionReader(spool, 0, n.size)}); err != nil {
				return err
			}
		}
		return nil
	})
}

// reread passes over the archive once more.
func (l *loader) reread(visit func(entry uint32, body io.Reader) error) error {
	r := l.spec.Archive.Open()
	defer r.Close()
	for entry := uint32(1); l.ctx.Err() == nil; entry++ {
		_, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = visit(entry, r)
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(l.ctx)
}
