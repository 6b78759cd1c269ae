// Package index describes a packed archive: its segments, from which a host works out what it need not
// download, its entries' mtimes, which the next release reuses for unchanged entries, and their paths.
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
	"maps"
	"slices"

	"github.com/stretcher/stretcher/lib/internal/archive/chunk"
)

const (
	// Suffix is added to an archive's name to name its index.
	Suffix = ".index"
	// MaxSize is the size of the largest index that is read.
	MaxSize = 256 << 20
	// HeaderSize is how much of an index TableSize needs.
	HeaderSize = len(magic) + 2 + sha256.Size + 4

	magic   = "STINDEX"
	version = 1
)

var errDamaged = errors.New("the index is damaged")

// formats are the formats of archives, by their numbers in an index.
func formats() []chunk.Format { return []chunk.Format{chunk.Gzip, chunk.Zstd} }

// Table is the first part of an index: the archive's format, SHA-256 and segments. A host reads no
// more.
type Table struct {
	Format   chunk.Format
	Archive  [sha256.Size]byte
	Segments []Segment
}

// Size is the size of the archive.
func (t Table) Size() (size int64) {
	for _, s := range t.Segments {
		size += int64(s.Length)
	}
	return size
}

// Encode returns an index.
func Encode(t Table, times *Times) []byte {
	var table []byte
	for _, s := range t.Segments {
		table = binary.BigEndian.AppendUint32(binary.AppendUvarint(table, uint64(s.Length)), s.CRC)
	}
	data := append([]byte(magic), version, byte(slices.Index(formats(), t.Format)))
	data = binary.BigEndian.AppendUint32(append(data, t.Archive[:]...), uint32(len(table)))
	data = times.appendTo(append(data, table...))
	sum := sha256.Sum256(data)
	return append(data, sum[:]...)
}

// TableSize returns how many bytes DecodeTable needs of the index that begins with head.
func TableSize(head []byte) (int64, error) {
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

// DecodeTable reads the start of an index. The index's checksum is at its end, so the result is
// unverified.
func DecodeTable(data []byte) (Table, error) {
	size, err := TableSize(data)
	if err != nil {
		return Table{}, err
	} else if size > int64(len(data)) {
		return Table{}, errDamaged
	}
	t := Table{Format: formats()[data[len(magic)+1]], Archive: [sha256.Size]byte(data[len(magic)+2:])}
	for table := data[HeaderSize:size]; len(table) > 0; {
		length, n := binary.Uvarint(table)
		if n <= 0 || length == 0 || length > maxSegment || len(table) < n+4 {
			return Table{}, errDamaged
		}
		t.Segments = append(t.Segments, Segment{uint32(length), binary.BigEndian.Uint32(table[n:])})
		table = table[n+4:]
	}
	if len(t.Segments) == 0 {
		return Table{}, errDamaged
	}
	return t, nil
}

// Decode reads a whole index, and checks that it is intact.
func Decode(data []byte) (Table, *Times, error) {
	t, err := DecodeTable(data)
	if err != nil {
		return t, nil, err
	}
	start, _ := TableSize(data)
	end := len(data) - sha256.Size
	if int64(end) < start || sha256.Sum256(data[:end]) != [sha256.Size]byte(data[end:]) {
		return t, nil, errDamaged
	}
	times, err := decodeTimes(data[start:end])
	return t, times, err
}

// Check returns an error unless an index is intact and says what was found in the archive itself.
// An index without paths can pass.
func Check(data []byte, table Table, times *Times) error {
	t, stored, err := Decode(data)
	if err != nil {
		return err
	} else if t.Archive != table.Archive {
		return errors.New("the index is that of another archive")
	}
	entries, err := stored.Entries()
	samePaths := errors.Is(err, ErrNoPaths) || slices.EqualFunc(entries, times.entries, func(listed, found Entry) bool {
		listed.ID = found.ID
		return listed == found
	})
	sameTimes := stored.Newest == times.Newest && stored.NewestPath == times.NewestPath &&
		maps.Equal(stored.mtimes, times.mtimes)
	if t.Format != table.Format || !slices.Equal(t.Segments, table.Segments) || !sameTimes || !samePaths {
		return errors.New("the index does not describe its archive")
	}
	return nil
}
