package pack

import (
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

// spool holds the contents of an input's files, end to end, since they are packed in another order.
type spool struct {
	file   *os.File
	writer *bufio.Writer
	size   int64
	buffer []byte
}

// spooled is one file's content. It can be read once the spool is flushed.
type spooled struct {
	file         io.ReaderAt
	offset, size int64
	sum          [sha256.Size]byte
}

func newSpool(out *output) (*spool, error) {
	file, err := out.createScratch()
	if err != nil {
		return nil, err
	}
	return &spool{file: file, writer: bufio.NewWriterSize(file, 256<<10), buffer: make([]byte, 256<<10)}, nil
}

// add copies all of r, for which the input has announced a size.
func (s *spool) add(ctx context.Context, r io.Reader, announced uint64) (spooled, error) {
	if err := s.checkRoom(announced); err != nil {
		return spooled{}, err
	}
	hash, start := sha256.New(), s.size
	for ctx.Err() == nil {
		n, err := r.Read(s.buffer)
		hash.Write(s.buffer[:n])
		s.size += int64(n)
		if _, err := s.writer.Write(s.buffer[:n]); err != nil {
			return spooled{}, outputError(err)
		}
		if err == io.EOF {
			return spooled{s.file, start, s.size - start, [sha256.Size]byte(hash.Sum(nil))}, nil
		} else if err != nil {
			return spooled{}, err
		}
	}
	return spooled{}, context.Cause(ctx)
}

// checkRoom keeps a small input with a huge member, such as a sparse file, from filling the disk first.
func (s *spool) checkRoom(size uint64) error {
	const worthAsking = 64 << 20
	var disk unix.Statfs_t
	if size < worthAsking || unix.Fstatfs(int(s.file.Fd()), &disk) != nil || disk.Blocks == 0 {
		return nil
	}
	if size > disk.Bavail*uint64(disk.Bsize) {
		return outputError(fmt.Errorf("there is no room for %s", humanize.IBytes(size)))
	}
	return nil
}

func (s *spool) flush() error { return outputError(s.writer.Flush()) }
