package index

import (
	"bytes"
	"crypto/sha256"
	"os"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/stretcher/stretcher/lib/internal/archive/chunk"
)

func frozen(t *testing.T, suffix string) []byte {
	t.Helper()
	data, err := os.ReadFile("../../../../tests/samples/frozen/packed-v1.tar.gz" + suffix)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func scan(t *testing.T, archive []byte) (segments []Segment) {
	t.Helper()
	collect := func(s Segment) { segments = append(segments, s) }
	if err := Scan(t.Context(), iotest.HalfReader(bytes.NewReader(archive)), chunk.Gzip, collect); err != nil {
		t.Fatal(err)
	}
	return segments
}

func TestTheFrozenIndexDescribesItsArchive(t *testing.T) {
	archive, data := frozen(t, ""), frozen(t, Suffix)
	table, times, err := Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	if table.Archive != sha256.Sum256(archive) || !slices.Equal(table.Segments, scan(t, archive)) {
		t.Error("the table is not the archive's")
	}
	content := sha256.Sum256([]byte("1\n"))
	if mtime, ok := times.Of(Identify("VERSION", '0', content[:])); !ok || mtime != 1500000000 {
		t.Errorf("VERSION has mtime %d, %v", mtime, ok)
	}
	if !bytes.Equal(Encode(table, times), data) {
		t.Error("the same archive now gets another index")
	}
}

func TestDamageIsNoticed(t *testing.T) {
	data := frozen(t, Suffix)
	for i := range data {
		flipped := slices.Clone(data)
		flipped[i] ^= 0x80
		for _, damaged := range [][]byte{flipped, data[:i]} {
			if _, _, err := Decode(damaged); err == nil {
				t.Fatalf("damage at byte %d went unnoticed", i)
			}
		}
	}
}

func TestSegmentsAreBounded(t *testing.T) {
	var lengths []uint32
	for _, s := range scan(t, slices.Concat(make([]byte, 2*maxSegment+5), chunk.Gzip.Marker())) {
		lengths = append(lengths, s.Length)
	}
	if !slices.Equal(lengths, []uint32{maxSegment, maxSegment, 5, 10}) {
		t.Errorf("got %v", lengths)
	}
}
