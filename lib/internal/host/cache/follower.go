package cache

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"sync"
)

var (
	errOverlap   = errors.New("a part of the archive was written twice")
	errGap       = errors.New("a part of the archive was never written")
	errAbandoned = errors.New("the archive was abandoned")
)

// follower reads a file from its start while others write it in any order. It
// waits at the first gap, so bytes that come early wait in the file, not in memory.
type follower struct {
	file     io.ReaderAt
	position int64

	mu      sync.Mutex
	changed sync.Cond
	written []extent // in order, and none touches the next
	ended   bool
	err     error
}

type extent struct{ start, end int64 }

func follow(file io.ReaderAt) *follower {
	f := &follower{file: file, written: []extent{{}}}
	f.changed.L = &f.mu
	return f
}

// wrote records bytes that are now in the file. An overlap is fatal, because
// what was read may no longer be what the file holds.
func (f *follower) wrote(e extent) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.changed.Signal()
	byStart := func(x extent, start int64) int { return cmp.Compare(x.start, start) }
	next, _ := slices.BinarySearchFunc(f.written, e.start+1, byStart)
	before := next - 1 // there is one, since the first extent starts at 0
	if f.written[before].end > e.start || next < len(f.written) && f.written[next].start < e.end {
		f.err = errOverlap
		return f.err
	}
	from, to := next, next
	if f.written[before].end == e.start {
		e.start, from = f.written[before].start, before
	}
	if next < len(f.written) && f.written[next].start == e.end {
		e.end, to = f.written[next].end, next+1
	}
	f.written = slices.Replace(f.written, from, to, e)
	return nil
}

// end says that no more will be written. With an error, reading stops at once.
func (f *follower) end(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.written) > 1 {
		err = cmp.Or(err, errGap)
	}
	f.ended, f.err = true, cmp.Or(f.err, err)
	f.changed.Signal()
}

func (f *follower) Read(p []byte) (int, error) {
	f.mu.Lock()
	for f.written[0].end-f.position < int64(len(p)) && !f.ended && f.err == nil {
		f.changed.Wait()
	}
	ready, err := f.written[0].end-f.position, f.err
	f.mu.Unlock()
	if err != nil || ready == 0 {
		return 0, cmp.Or(err, io.EOF)
	}
	n, err := f.file.ReadAt(p[:min(int64(len(p)), ready)], f.position)
	f.position += int64(n)
	return n, err
}
