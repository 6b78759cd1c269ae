package cache

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
)

func TestWritesInAnyOrder(t *testing.T) {
	const piece, pieces = 10_000, 300
	data := make([]byte, piece*pieces)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	c, sum := open(t), sumOf(string(data))
	partial, err := c.Create(sum)
	must(t, err)
	defer partial.Close()
	_, err = partial.WriteAt(make([]byte, 2*len(data)), 0)
	must(t, errors.Join(err, partial.Reset()))

	var writers sync.WaitGroup
	for _, i := range rand.Perm(pieces) {
		writers.Go(func() {
			if _, err := partial.WriteAt(data[i*piece:][:piece], int64(i*piece)); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	must(t, partial.Commit())
	if stored, err := os.ReadFile(c.Path(sum)); !bytes.Equal(stored, data) {
		t.Fatalf("stored %d other bytes: %v", len(stored), err)
	}
}

func TestOnlyWhatWasHashedIsCommitted(t *testing.T) {
	for offset, want := range map[int64]error{0: errOverlap, 2: errOverlap, 4: errGap} {
		c := open(t)
		partial, err := c.Create(sumOf("abc"))
		must(t, err)
		_, err = partial.WriteAt([]byte("abc"), 0)
		must(t, err)
		_, _ = partial.WriteAt([]byte("x"), offset)
		if err := partial.Commit(); !errors.Is(err, want) || count(t, c, archives) != 0 {
			t.Errorf("after a byte at %d: got %v, want %v", offset, err, want)
		}
		partial.Close()
	}
}
