// Package index describes a packed archive: its segments, from which a host works out what it need not
// download, and its entries' mtimes, which the next release reuses for unchanged entries.
//
// An index is a function of its archive's bytes, since it is named after them.
// docs/incremental.md has the format.
package index

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/stretcher/stretcher/lib/internal/archive/chunk"
)

const (
	// Suffix is added to an archive's name to name its index.
	Suffix = ".index"
	// MaxSize is the size of the largest index that is read.
	MaxSize = 256 << 20
	// HeaderSize is how much of an index LayoutSize needs.
	HeaderSize = len(magic) + 2 + sha256.Size + 4

	magic   = "STINDEX"
	version = 1
)

var errDamaged = errors.New("the index is damaged")

// formats are the formats of archives, by their numbers in an index.
func formats() []chunk.Format { return []chunk.Format{chunk.Gzip, chunk.Zstd} }

// Layout is the first part of an index: the archive's format, SHA-256 and segments. A host reads no
// more.
type Layout struct {
	Format   chunk.Format
	Archive  [sha256.Size]byte
	Segments []Segment
}

// Size is the size of the archive.
func (l Layout) Size() (size int64) {
	for _, s := range l.Segments {
		size += int64(s.Length)
	}
	return size
}

// Encode returns an index.
func Encode(l Layout, times *Times) []byte {
	var table []byte
	for _, s := range l.Segments {
		table = binary.BigEndian.AppendUint32(binary.AppendUvarint(table, uint64(s.Length)), s.CRC)
	}
	data := append([]byte(magic), version, byte(slices.Index(formats(), l.Format)))
	data = binary.BigEndian.AppendUint32(append(data, l.Archive[:]...), uint32(len(table)))
	data = times.appendTo(append(data, table...))
	sum := sha256.Sum256(data)
	return append(data, sum[:]...)
}

// LayoutSize returns how many bytes DecodeLayout needs of the index that begins with head.
func LayoutSize(head []byte) (int64, error) {
	if len(head) < HeaderSize || !bytes.HasPrefix(head, []byte(magic)) {
		return 0, errors.New("it is not an index")
	}
	if v := head[len(magic)]; v != version {
		return 0, fmt.Errorf("the index has version %d, and this release reads %d", v, version)
	}
	size := int64(HeaderSize) + int64(binary.BigEndian.Uint32(head[HeaderSize-4:]))
	if size > MaxSize || int(head[len(magic)+1]) >= len(formats()) {
		return 0, errDamaged
	}
	return size, nil
}

// DecodeLayout reads the start of an index. The index's checksum is at its end, so the result is
// unverified.
func DecodeLayout(data []byte) (Layout, error) {
	size, err := LayoutSize(data)
	if err != nil {
		return Layout{}, err
	} else if size > int64(len(data)) {
		return Layout{}, errDamaged
	}
	l := Layout{Format: formats()[data[len(magic)+1]], Archive: [sha256.Size]byte(data[len(magic)+2:])}
	for table := data[HeaderSize:size]; len(table) > 0; {
		length, n := binary.Uvarint(table)
		if n <= 0 || length == 0 || length > maxSegment || len(table) < n+4 {
			return Layout{}, errDamaged
		}
		l.Segments = append(l.Segments, Segment{uint32(length), binary.BigEndian.Uint32(table[n:])})
		table = table[n+4:]
	}
	if len(l.Segments) == 0 {
		return Layout{}, errDamaged
	}
	return l, nil
}

// Decode reads a whole index, and checks that it is intact.
func Decode(data []byte) (Layout, *Times, error) {
	l, err := DecodeLayout(data)
	if err != nil {
		return l, nil, err
	}
	start, _ := LayoutSize(data)
	end := len(data) - sha256.Size
	if int64(end) < start || sha256.Sum256(data[:end]) != [sha256.Size]byte(data[end:]) {
		return l, nil, errDamaged
	}
	times, err := decodeTimes(data[start:end])
	return l, times, err
}
