package archive

import (
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/archive/varint"
)

// run is a series of gzip members that begins and ends between two tar entries. The same bytes hold
// the same entries in any archive, so a run that was read once need not be inflated again.
type run struct {
	runID
	first   int64  // the number of its first entry, from 1, in the archive that it was read from
	listing []byte // its entries, encoded by appendEntry
}

// Runs is the encoded list of an archive's runs with their entries, to pass to OpenWithRuns for the
// next archive. It has no checksum: the caller that saves it must detect damage.
type Runs []byte

func (r Runs) add(one run) Runs {
	if need := len(one.listing) + 128; cap(r)-len(r) < need {
		r = slices.Grow(r, len(r)+need) // append alone grows by a quarter, and leaves much garbage
	}
	r = append(append(r, one.head[:]...), one.sum[:]...)
	return varint.AppendText(varint.Append(r, one.size, one.first), one.listing)
}

// byHead decodes the runs, keyed by the digest of their first segment.
func (r Runs) byHead() map[digest]*run {
	known := map[digest]*run{}
	for d := varint.Reader(r); len(d) > 0; {
		one := &run{}
		copy(one.head[:], d.Take(int64(len(one.head))))
		copy(one.sum[:], d.Take(int64(len(one.sum))))
		one.size, one.first, one.listing = d.Number(), d.Number(), d.Bytes()
		known[one.head] = one
	}
	return known
}

func appendEntry(out []byte, e Entry) []byte {
	out = varint.Append(out, int64(e.Kind), int64(e.Mode), e.UID, e.GID,
		e.ModTime.Unix(), int64(e.ModTime.Nanosecond()), e.Size, int64(e.Major), int64(e.Minor))
	for _, text := range []string{e.Path, e.User, e.Group, e.Link} {
		out = varint.AppendText(out, text)
	}
	return out
}

func readEntry(d *varint.Reader) Entry {
	return Entry{
		Kind: Kind(d.Number()), Mode: uint32(d.Number()), UID: d.Number(), GID: d.Number(),
		ModTime: time.Unix(d.Number(), d.Number()), Size: d.Number(),
		Major: uint32(d.Number()), Minor: uint32(d.Number()),
		Path: d.Text(), User: d.Text(), Group: d.Text(), Link: d.Text(),
	}
}
