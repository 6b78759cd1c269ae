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
	// maxPiece bounds a piece, compressed and not. A larger member is inflated as a stream.
	maxPiece = 256 << 10
)

// digest is a SHA-256.
type digest [sha256.Size]byte

// then returns the digest of a series of pieces that goes on with one more. A series starts from zero.
func (d digest) then(next digest) digest {
	var both [2 * sha256.Size]byte
	copy(both[copy(both[:], d[:]):], next[:])
	return sha256.Sum256(both[:])
}

// cutter cuts a file before each memberHeader. Those bytes can also occur
// inside a member, so a piece is known to be a member only once it has inflated.
type cutter struct {
	in     *bufio.Reader
	offset int64 // of the next piece
}

func newCutter(r io.Reader, size int64) *cutter {
	return &cutter{in: bufio.NewReaderSize(r, int(min(size+1, 2*maxPiece)))}
}

// next returns a piece, in memory that the following call reuses.
func (c *cutter) next() ([]byte, error) {
	data, err := c.in.Peek(min(maxPiece, c.in.Size()))
	if len(data) == 0 || err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if at := bytes.Index(data[1:], []byte(memberHeader)); at >= 0 {
		data = data[:1+at]
	}
	c.offset += int64(len(data))
	_, err = c.in.Discard(len(data))
	return data, err
}

// piece is a part of the file, and most likely one member.
type piece struct {
	packed []byte
	sum    digest
	plain  []byte
	whole  bool          // packed is exactly one member, and plain is its content
	done   chan struct{} // signals that whole is set
}

// inflater inflates pieces, one at a time.
type inflater struct {
	in     bytes.Reader
	member gzip.Reader
}

// inflate leaves it to the stream to say what is wrong with a piece that is no member.
func (f *inflater) inflate(p *piece) {
	p.whole = false
	if !bytes.HasPrefix(p.packed, []byte(memberHeader)) {
		return
	}
	size := binary.LittleEndian.Uint32(p.packed[len(p.packed)-4:])
	if f.in.Reset(p.packed); size > maxPiece || f.member.Reset(&f.in) != nil {
		return
	}
	f.member.Multistream(false)
	room := slices.Grow(p.plain[:0], int(size)+1)[:size+1]
	for n := 0; n < len(room); {
		more, err := f.member.Read(room[n:])
		if n += more; err != nil {
			p.plain, p.whole = room[:n], errors.Is(err, io.EOF) && f.in.Len() == 0
			return
		}
	}
}

// inMembers reports whether f starts as a series of small members. It only
// chooses the quicker way to read a gzip file: either way reads any.
func (f File) inMembers() bool {
	head := make([]byte, blockSize)
	if n, _ := f.Data.ReadAt(head, 0); !bytes.HasPrefix(head, []byte(memberHeader)) || isTarHeader(head[:n]) {
		return false
	}
	c := newCutter(io.NewSectionReader(f.Data, 0, f.Size), min(f.Size, maxPiece))
	var first piece
	var inflater inflater
	for range 4 { // for false matches in the first member
		more, err := c.next()
		if err != nil {
			break
		}
		first.packed = append(first.packed, more...)
		if inflater.inflate(&first); first.whole {
			return c.offset < f.Size
		}
	}
	return false
}
