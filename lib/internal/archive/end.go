package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/zstd"
)

// Some writers leave out the zero blocks that end a tar archive. Such an archive is accepted if it
// stops between two entries and is sealed: its compression marks the end of the data, and nothing but
// padding follows that mark.
//
// A file that is cut between two gzip members or zstd frames also ends in such a mark. st-pack cuts
// those between entries, and always writes the zero blocks, so files of that layout are never sealed.

// mayBePacked reports whether f, whose first entry is h, begins as st-pack's archives do. That tells one
// which is cut after its first member or frame.
func (f File) mayBePacked(h *tar.Header) bool {
	packedOwner := h.Uid == 0 && h.Uname == "" || h.Linkname == OwnerMark
	if h.Format != tar.FormatGNU || h.Name != "./" || !packedOwner {
		return false
	}
	head := make([]byte, len(memberHeader))
	_, _ = f.Data.ReadAt(head, 0)
	return string(head) == memberHeader || bytes.HasPrefix(head, []byte(zstdMagic))
}

// headerWatch passes a tar stream on, and notes whether a header has begun at or after an offset. Go's
// tar reader cannot tell: it returns io.EOF for a stream that stops after a long name or a pax header.
type headerWatch struct {
	stream
	from  int64
	begun bool
}

func (w *headerWatch) Read(p []byte) (int, error) {
	before := w.position()
	n, err := w.stream.Read(p)
	if skip := max(w.from-before, 0); !w.begun && skip < int64(n) {
		w.begun = !allZero(p[skip:n])
	}
	return n, err
}

func allZero(data []byte) bool { return len(bytes.TrimLeft(data, "\x00")) == 0 }

// onlyPadding reads r to its end, and reports whether it held nothing but zeros.
func onlyPadding(r io.Reader) bool {
	in := bufio.NewReader(r)
	for {
		c, err := in.ReadByte()
		if err != nil || c != 0 {
			return errors.Is(err, io.EOF)
		}
	}
}

// endsInXZFooter reports whether a stream footer is the last thing in f, padding aside. The xz library
// takes a file that is cut between two blocks for whole.
func (f File) endsInXZFooter() bool {
	const footerSize, maxPadding = 12, 1 << 20
	tail := make([]byte, min(f.Size, maxPadding))
	if n, _ := f.Data.ReadAt(tail, f.Size-int64(len(tail))); n < len(tail) {
		return false
	}
	tail = bytes.TrimRight(tail, "\x00")
	if len(tail) < footerSize {
		return false
	}
	footer := tail[len(tail)-footerSize:] // a CRC, the six bytes that it covers, and the magic number
	return string(footer[10:]) == "YZ" && binary.LittleEndian.Uint32(footer) == crc32.ChecksumIEEE(footer[4:10])
}

// isOneZstdFrame reports whether f holds one whole frame, and otherwise only skippable frames before it
// and padding after it.
func (f File) isOneZstdFrame() bool {
	var header zstd.Header
	var at int64
	for {
		head := make([]byte, zstd.HeaderMaxSize)
		n, _ := f.Data.ReadAt(head, at)
		if header.Decode(head[:n]) != nil {
			return false
		}
		at += int64(header.HeaderSize)
		if !header.Skippable {
			break
		}
		at += int64(header.SkippableSize)
	}
	for last := false; !last; {
		// A block's header is three bytes: a bit for the last block, two for the type, and the size.
		const headerSize, repeatedByte = 3, 1
		var raw [4]byte
		if n, _ := f.Data.ReadAt(raw[:headerSize], at); n < headerSize {
			return false
		}
		block := binary.LittleEndian.Uint32(raw[:])
		size := int64(block >> 3)
		if block>>1&3 == repeatedByte {
			size = 1
		}
		at, last = at+headerSize+size, block&1 == 1
	}
	if header.HasCheckSum {
		at += 4
	}
	return at <= f.Size && onlyPadding(io.NewSectionReader(f.Data, at, f.Size-at))
}
