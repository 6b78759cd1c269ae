package store

import "sync"

// Progress is told how many of the object's bytes have arrived, and its size, or
// -1. The count goes back when a download starts again. Calls never overlap.
type Progress func(arrived, size int64)

// meter counts what all the connections of a download write to its sink.
type meter struct {
	sink   Sink
	report Progress // or nil

	mu sync.Mutex
	Result
	expected int64
	head     []byte // the object's first bytes
}

// begin empties the sink for an object of this size. No write may be under way.
func (m *meter) begin(size int64) error {
	if m.Size > 0 {
		if err := m.sink.Reset(); err != nil {
			return err
		}
	}
	m.Size, m.expected, m.head = 0, size, nil
	return nil
}

func (m *meter) WriteAt(p []byte, offset int64) (int, error) {
	n, err := m.sink.WriteAt(p, offset)
	m.mu.Lock()
	defer m.mu.Unlock()
	if offset == int64(len(m.head)) {
		m.head = append(m.head, p[:min(len(p), sniffLength-len(m.head))]...)
	}
	m.Size += int64(n)
	m.Transferred += int64(n)
	if m.report != nil {
		m.report(m.Size, m.expected)
	}
	return n, err
}
