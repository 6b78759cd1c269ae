package archive

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"

	"github.com/stretcher/stretcher/lib/internal/archive/chunk"
)

const (
	// memberHeader starts every gzip member that st-pack writes.
	memberHeader = chunk.GzipHeader
	// maxSegment bounds a segment, both compressed and inflated. A larger member is inflated as a
	// stream.
	maxSegment = 256 << 10
)

// digest is a SHA-256.
type digest [sha256.Size]byte

// chain extends the digest of a series of segments by one more. An empty series has the zero digest.
func (d digest) chain(next digest) digest {
	var both [2 * sha256.Size]byte
	copy(both[copy(both[:], d[:]):], next[:])
	return sha256.Sum256(both[:])
}

// splitter splits a file before each memberHeader. Those bytes can also occur inside a member, so a
// segment is known to be a member only once it has been inflated.
type splitter struct {
	in     *bufio.Reader
	offset int64 // of the next segment
}

func newSplitter(r io.Reader, size int64) *splitter {
	return &splitter{in: bufio.NewReaderSize(r, int(min(size+1, 2*maxSegment)))}
}

// next returns a segment, in memory that the following call reuses.
func (split *splitter) next() ([]byte, error) {
	data, err := split.in.Peek(min(maxSegment, split.in.Size()))
	if len(data) == 0 || err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if at := bytes.Index(data[1:], []byte(memberHeader)); at >= 0 {
		data = data[:1+at]
	}
	split.offset += int64(len(data))
	_, err = split.in.Discard(len(data))
	return data, err
}

// segment is the part of the file from one memberHeader to the next, which is usually one member.
type segment struct {
	compressed []byte
	sum        digest
	plain      []byte
	isMember   bool          // compressed is exactly one member, and plain is its content
	done       chan struct{} // signals that isMember is set
}

// inflater inflates segments, one at a time.
type inflater struct {
	in     bytes.Reader
	member gzip.Reader
}

// inflate sets seg.plain and seg.isMember. It reports no error: a segment that is not one valid member
// is read again as a stream, and that reports it.
func (f *inflater) inflate(seg *segment) {
	seg.isMember = false
	if !bytes.HasPrefix(seg.compressed, []byte(memberHeader)) {
		return
	}
	size := binary.LittleEndian.Uint32(seg.compressed[len(seg.compressed)-4:])
	f.in.Reset(seg.compressed)
	if size > maxSegment || f.member.Reset(&f.in) != nil {
		return
	}
	f.member.Multistream(false)
	room := slices.Grow(seg.plain[:0], int(size)+1)[:size+1]
	for n := 0; n < len(room); {
		more, err := f.member.Read(room[n:])
		n += more
		if err != nil {
			seg.plain, seg.isMember = room[:n], errors.Is(err, io.EOF) && f.in.Len() == 0
			return
		}
	}
}

// hasSmallMembers reports whether f starts with a small gzip member that others follow. It only
// chooses the faster reader: both can read any gzip file.
func (f File) hasSmallMembers() bool {
	head := make([]byte, blockSize)
	if n, _ := f.Data.ReadAt(head, 0); !bytes.HasPrefix(head, []byte(memberHeader)) || isTarHeader(head[:n]) {
		return false
	}
	split := newSplitter(io.NewSectionReader(f.Data, 0, f.Size), min(f.Size, maxSegment))
	var first segment
	var inflater inflater
	for range 4 { // the first member may contain memberHeader by chance
		more, err := split.next()
		if err != nil {
			break
		}
		first.compressed = append(first.compressed, more...)
		inflater.inflate(&first)
		if first.isMember {
			return split.offset < f.Size
		}
	}
	return false
}
