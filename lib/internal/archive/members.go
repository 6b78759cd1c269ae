package archive

import (
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
)

// memberReader decompresses a gzip file segment by segment. A segment that is exactly one member has
// already been inflated by the scan's workers. Any other member is inflated here, as a stream over as
// many segments as it takes.
type memberReader struct {
	file   io.ReaderAt
	scan   *scan       // nil if there is only a span to read
	reread *spanReader // a span being read again, before the scan goes on
	peeked *scanItem   // taken from the scan, but not begun
	held   *segment    // in use; returned to the scan's free list by peek

	taken      runID  // the segments since the last call of endRun
	compressed []byte // the part of the last segment that the stream has not read
	unread     []byte
	offset     int64
	err        error

	inflater  inflater
	stream    gzip.Reader
	streaming bool
	buffer    []byte
}

// runID identifies a series of segments by their digests and total size.
type runID struct {
	head, sum digest // of the first segment, and of all
	size      int64
}

func (m *memberReader) Read(p []byte) (int, error) {
	for len(m.unread) == 0 {
		if m.err != nil {
			return 0, m.err
		}
		m.err = m.fill()
	}
	n := copy(p, m.unread)
	m.unread, m.offset = m.unread[n:], m.offset+int64(n)
	return n, nil
}

func (m *memberReader) position() int64 { return m.offset }
func (m *memberReader) close()          { m.scan.close() }

func (m *memberReader) fill() error {
	if m.streaming {
		n, err := m.stream.Read(m.buffer)
		m.unread = m.buffer[:n]
		if errors.Is(err, io.EOF) {
			m.streaming, err = false, nil
		}
		return err
	}
	if len(m.compressed) == 0 {
		p, err := m.take()
		if err != nil {
			return err
		}
		if m.reread != nil {
			m.inflater.inflate(p)
		}
		if p.isMember {
			m.unread = p.plain
			return nil
		}
		m.compressed = p.compressed
	}
	return m.startStream()
}

// startStream ignores what follows the last member, as gunzip does.
func (m *memberReader) startStream() error {
	for len(m.compressed) < len(gzipMagic) {
		first := slices.Clone(m.compressed)
		p, err := m.take()
		if err != nil {
			return err
		}
		m.compressed = append(first, p.compressed...)
	}
	if string(m.compressed[:len(gzipMagic)]) != gzipMagic {
		if err := m.reread.finish(); err != nil {
			return err
		}
		return io.EOF
	}
	if err := m.stream.Reset(compressedReader{m}); err != nil {
		return err
	}
	m.stream.Multistream(false)
	m.streaming = true
	if m.buffer == nil {
		m.buffer = make([]byte, 32<<10)
	}
	return nil
}

// take returns the next segment and adds it to m.taken. The segment before it becomes invalid.
func (m *memberReader) take() (*segment, error) {
	seg, err := m.nextSegment()
	if err != nil {
		return nil, err
	}
	if m.taken.size == 0 {
		m.taken.head = seg.sum
	}
	m.taken.sum, m.taken.size = m.taken.sum.chain(seg.sum), m.taken.size+int64(len(seg.compressed))
	return seg, nil
}

func (m *memberReader) nextSegment() (*segment, error) {
	for {
		if m.reread != nil {
			if seg, err := m.reread.next(); !errors.Is(err, io.EOF) {
				return seg, err
			}
			m.reread = nil
		}
		item, err := m.peek()
		if err != nil {
			return nil, err
		}
		m.peeked, m.held = nil, item.segment
		if item.segment != nil {
			return item.segment, nil
		}
		m.reread = item.span.open(m.file)
	}
}

// peek returns the scan's next item without consuming it. The last segment must be used up, because
// peek releases it.
func (m *memberReader) peek() (*scanItem, error) {
	if m.scan == nil {
		return nil, io.EOF
	}
	if m.held != nil {
		m.scan.free <- m.held
		m.held = nil
	}
	if m.peeked == nil {
		item, err := m.scan.next()
		if err != nil {
			return nil, err
		}
		m.peeked = &item
	}
	return m.peeked, nil
}

// endRun reports whether the data read so far ends at the end of both a member and a segment. If so,
// it returns the ID of the segments since the last such boundary.
func (m *memberReader) endRun() (runID, bool) {
	for m.streaming && len(m.unread) == 0 && m.err == nil { // only the gzip trailer may be left
		m.err = m.fill()
	}
	if len(m.unread) > 0 || len(m.compressed) > 0 || m.err != nil {
		return runID{}, false
	}
	taken := m.taken
	m.taken = runID{}
	return taken, true
}

// skip passes over a known run, if one starts at the boundary that endRun just found.
func (m *memberReader) skip() (span, bool) {
	if m.reread != nil {
		if _, err := m.reread.splitter.in.Peek(1); err == nil {
			return span{}, false
		}
		m.err = m.reread.finish()
		m.reread = nil
		if m.err != nil {
			return span{}, false
		}
	}
	item, err := m.peek() // an error is not lost: the scan returns it again
	if err != nil || item.span.run == nil {
		return span{}, false
	}
	m.peeked = nil
	return item.span, true
}

// compressedReader feeds the file to the gzip stream. It has ReadByte, so that gzip adds no buffer and
// never reads past a member's end.
type compressedReader struct{ m *memberReader }

func (b compressedReader) ReadByte() (byte, error) {
	if len(b.m.compressed) == 0 {
		seg, err := b.m.take()
		if err != nil {
			return 0, err
		}
		b.m.compressed = seg.compressed
	}
	c := b.m.compressed[0]
	b.m.compressed = b.m.compressed[1:]
	return c, nil
}

func (b compressedReader) Read(p []byte) (n int, err error) {
	if len(p) == 0 {
		return 0, nil
	}
	p[0], err = b.ReadByte()
	if err != nil {
		return 0, err
	}
	n = copy(p[1:], b.m.compressed)
	b.m.compressed = b.m.compressed[n:]
	return 1 + n, nil
}
