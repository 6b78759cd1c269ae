package archive

import (
	"archive/tar"
	"errors"
	"io"

	"github.com/stretcher/stretcher/lib/internal/archive/varint"
)

// memory notes the runs that a Reader passes, and replays those that it knows.
type memory struct {
	members *members
	runs    Runs
	yielded int64 // entries

	open   run  // the run being read
	spoilt bool // it has, or comes under, a header that its listing does not tell of

	replay
	spare members // inflates a replayed run, should its content be asked for
}

// replay is a run whose entries come from its listing.
type replay struct {
	span    span
	rest    varint.Reader
	current int64 // how many of its entries have been yielded; 0 unless one is replayed
	content *tar.Reader
	reached int64 // how many content has come to
}

// Earlier returns the number, from 1, that the current entry had in the archive
// that the known runs are from, or 0. If it has one, header and content are the
// same in both, and nothing is inflated unless the content is read.
func (r *Reader) Earlier() int64 {
	if m := r.memory; m != nil && m.current > 0 {
		return m.span.run.first + m.current - 1
	}
	return 0
}

// Runs returns the runs of an archive that was opened with OpenKnowing and read to its end.
func (r *Reader) Runs() Runs {
	if r.memory == nil {
		return nil
	}
	return r.memory.runs
}

// recall returns the next entry if it is in a known run. The last entry must
// have been read with its padding. plain says that no earlier header bears on the next.
func (m *memory) recall(plain bool) (e Entry, ok bool, err error) {
	if len(m.rest) == 0 {
		if err := m.endReplay(); err != nil || !m.nextRun(plain) {
			return Entry{}, false, err
		}
	}
	m.current++
	m.yielded++
	return readEntry(&m.rest), true, nil
}

// nextRun starts a run if one ends here, and reports whether that is a known one.
func (m *memory) nextRun(plain bool) bool {
	var ended bool
	if m.open.extent, ended = m.members.cut(); !ended {
		return false
	}
	if len(m.open.listing) > 0 && !m.spoilt {
		m.runs = m.runs.add(m.open)
	}
	m.open, m.spoilt = run{first: m.yielded + 1, listing: m.open.listing[:0]}, !plain
	if !plain {
		return false
	}
	known, ok := m.members.skip()
	if ok {
		m.replay = replay{span: known, rest: known.run.listing}
		m.runs = m.runs.add(run{known.run.extent, m.open.first, known.run.listing})
	}
	return ok
}

func (m *memory) endReplay() error {
	inflated := m.content != nil
	if m.replay = (replay{}); inflated {
		return m.spare.again.finish()
	}
	return nil
}

// note adds an entry that was read to the open run.
func (m *memory) note(e Entry, h *tar.Header) {
	m.yielded++
	m.open.listing = appendEntry(m.open.listing, e)
	m.spoilt = m.spoilt || h.Size != e.Size // the limit counts the header's
}

// Read inflates the replayed run as far as the content of its current entry.
func (m *memory) Read(p []byte) (int, error) {
	if m.content == nil {
		file := m.members.file
		m.spare = members{file: file, again: m.span.open(file), inflater: m.spare.inflater}
		m.content = tar.NewReader(&m.spare)
	}
	for ; m.reached < m.current; m.reached++ {
		if _, err := m.content.Next(); err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return 0, m.explain(err)
		}
	}
	n, err := m.content.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = m.explain(err)
	}
	return n, err
}

// explain is for a failure to read a run, which was sound when it was first read.
func (m *memory) explain(err error) error {
	if cause := m.spare.again.finish(); cause != nil {
		return cause
	} else if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
