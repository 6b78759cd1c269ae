package index

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"maps"
	"slices"
)

// Identity is a hash of an entry's path, type and content. Mode, owner and mtime are not part of it.
type Identity [12]byte

// Identify takes a clean path, which is "" for the top, and a tar type flag. The
// content is the SHA-256 of a file, the target of a symlink, or else empty.
func Identify(path string, kind byte, content []byte) Identity {
	sum := sha256.Sum256(slices.Concat([]byte(path), []byte{0, kind}, content))
	return Identity(sum[:])
}

// Times are the mtimes of a release, in seconds, and its paths. The zero value has none.
type Times struct {
	Newest     int64
	NewestPath string // of the first entry that has that mtime
	mtimes     map[Identity]int64

	entries  []Entry // from List
	deflated []byte  // the entries of a decoded index, which few runs need
}

// Add records an entry.
func (t *Times) Add(path string, id Identity, mtime int64) {
	if t.mtimes == nil || mtime > t.Newest {
		t.Newest, t.NewestPath = mtime, path
	}
	if t.mtimes == nil {
		t.mtimes = map[Identity]int64{}
	}
	t.mtimes[id] = mtime
}

// Of returns the mtime of an entry, if the release has it.
func (t *Times) Of(id Identity) (mtime int64, ok bool) {
	mtime, ok = t.mtimes[id]
	return mtime, ok
}

// Len is the number of entries.
func (t *Times) Len() int { return len(t.mtimes) }

// Mtimes returns the set of mtimes that entries have.
func (t *Times) Mtimes() map[int64]bool {
	set := map[int64]bool{}
	for _, mtime := range t.mtimes {
		set[mtime] = true
	}
	return set
}

// appendTo lists the entries under their mtimes, of which a release has few.
func (t *Times) appendTo(data []byte) []byte {
	data = binary.AppendVarint(data, t.Newest)
	data = append(binary.AppendUvarint(data, uint64(len(t.NewestPath))), t.NewestPath...)
	groups := map[int64][]Identity{}
	for id, mtime := range t.mtimes {
		groups[mtime] = append(groups[mtime], id)
	}
	var last int64
	for _, mtime := range slices.Sorted(maps.Keys(groups)) {
		ids := groups[mtime]
		slices.SortFunc(ids, func(a, b Identity) int { return bytes.Compare(a[:], b[:]) })
		data, last = binary.AppendUvarint(binary.AppendVarint(data, mtime-last), uint64(len(ids))), mtime
		for _, id := range ids {
			data = append(data, id[:]...)
		}
	}
	return t.appendPaths(data)
}

func decodeTimes(data []byte) (*Times, error) {
	in := bytes.NewBuffer(data)
	// record reads a signed number, and then a count of items of this size.
	record := func(itemSize int) (int64, []byte, error) {
		number, err := binary.ReadVarint(in)
		if err != nil {
			return 0, nil, err
		}
		count, err := binary.ReadUvarint(in)
		if err != nil || count > uint64(in.Len()/itemSize) {
			return 0, nil, io.ErrUnexpectedEOF
		}
		return number, in.Next(int(count) * itemSize), nil
	}
	newest, path, err := record(1)
	if err != nil {
		return nil, errDamaged
	}
	t := &Times{Newest: newest, NewestPath: string(path), mtimes: map[Identity]int64{}}
	for mtime := int64(0); in.Len() > 0; {
		step, ids, err := record(len(Identity{}))
		if err != nil {
			return nil, errDamaged
		}
		if deflated, ok := bytes.CutPrefix(ids, []byte(pathsMagic)); ok {
			t.deflated = deflated
			continue
		}
		mtime += step
		for id := range slices.Chunk(ids, len(Identity{})) {
			t.mtimes[Identity(id)] = mtime
		}
	}
	return t, nil
}
