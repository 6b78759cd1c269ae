package hook

import (
	"bytes"
	"io"
	"os"
	"sync"
)

// inMemory is how much of a transcript is kept in memory. The failure that it tells of may be a full
// disk.
const inMemory = 1 << 20

// Transcript keeps a log of any length for the hooks that read it on stdin.
type Transcript struct {
	Dir string // holds the unlinked file for what exceeds inMemory

	mu       sync.Mutex
	head     []byte
	overflow *os.File
	size     int64
}

// Write never fails. If the disk is full, what exceeds inMemory is lost.
func (t *Transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fits := min(len(p), inMemory-len(t.head))
	t.head = append(t.head, p[:fits]...)
	if fits == len(p) {
		return len(p), nil
	}
	if t.overflow == nil {
		f, err := os.CreateTemp(t.Dir, ".log-")
		if err != nil {
			return len(p), nil
		}
		_ = os.Remove(f.Name())
		t.overflow = f
	}
	n, _ := t.overflow.WriteAt(p[fits:], t.size)
	t.size += int64(n)
	return len(p), nil
}

// Reader reads all that has been written so far.
func (t *Transcript) Reader() io.Reader {
	t.mu.Lock()
	defer t.mu.Unlock()
	return io.MultiReader(bytes.NewReader(t.head), io.NewSectionReader(t.overflow, 0, t.size))
}

// Close releases the temporary file.
func (t *Transcript) Close() {
	if t.overflow != nil {
		_ = t.overflow.Close()
	}
}
