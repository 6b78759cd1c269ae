package archive

import (
	"archive/tar"
	"errors"
	"io"

	"github.com/stretcher/stretcher/lib/internal/archive/varint"
)

// runTracker records the runs that a Reader reads. For a known run, one that the previous archive had
// too, it returns the recorded entries instead of inflating it.
type runTracker struct {
	reader   *memberReader
	runs     Runs
	returned int64 // how many entries Next has returned

	reading    run  // the run being read
	unlistable bool // it depends on a header that its listing omits, so it is not recorded

	knownRun
	onDemand memberReader // inflates a known run, if its content is read
}

// knownRun is the position in a run whose entries are returned from its listing.
type knownRun struct {
	span    span
	rest    varint.Reader
	current int64 // entries returned so far; 0 outside a known run
	content *tar.Reader
	reached int64 // entries that the content reader has passed
}

// PreviousNumber returns the number, from 1, that the current entry had in the previous archive, or 0
// if it is not in a known run. Such an entry has the same header and content in both archives, and
// nothing is inflated unless its content is read.
func (r *Reader) PreviousNumber() int64 {
	if t := r.tracker; t != nil && t.current > 0 {
		return t.span.run.first + t.current - 1
	}
	return 0
}

// Runs returns the runs of an archive that was opened with OpenWithRuns and read to its end.
func (r *Reader) Runs() Runs {
	if r.tracker == nil {
		return nil
	}
	return r.tracker.runs
}

// nextKnownEntry returns the next entry if it is in a known run. The last entry must have been read
// with its padding. independent says that no earlier extended header applies to the next entry.
func (t *runTracker) nextKnownEntry(independent bool) (e Entry, ok bool, err error) {
	if len(t.rest) == 0 {
		if err := t.endKnownRun(); err != nil || !t.nextRun(independent) {
			return Entry{}, false, err
		}
	}
	t.current++
	t.returned++
	return readEntry(&t.rest), true, nil
}

// nextRun starts a run if one ends here, and reports whether that is a known one.
func (t *runTracker) nextRun(independent bool) bool {
	var ended bool
	t.reading.runID, ended = t.reader.endRun()
	if !ended {
		return false
	}
	if len(t.reading.listing) > 0 && !t.unlistable {
		t.runs = t.runs.add(t.reading)
	}
	t.reading, t.unlistable = run{first: t.returned + 1, listing: t.reading.listing[:0]}, !independent
	if !independent {
		return false
	}
	known, ok := t.reader.skip()
	if ok {
		t.knownRun = knownRun{span: known, rest: known.run.listing}
		t.runs = t.runs.add(run{known.run.runID, t.reading.first, known.run.listing})
	}
	return ok
}

func (t *runTracker) endKnownRun() error {
	inflated := t.content != nil
	t.knownRun = knownRun{}
	if inflated {
		return t.onDemand.reread.finish()
	}
	return nil
}

// record adds an entry that was read to the current run.
func (t *runTracker) record(e Entry, h *tar.Header) {
	t.returned++
	t.reading.listing = appendEntry(t.reading.listing, e)
	t.unlistable = t.unlistable || h.Size != e.Size // Limits count the header's size, which is not listed
}

// Read reads the content of the current entry of a known run, inflating the run up to there.
func (t *runTracker) Read(p []byte) (int, error) {
	if t.content == nil {
		file := t.reader.file
		t.onDemand = memberReader{file: file, reread: t.span.open(file), inflater: t.onDemand.inflater}
		t.content = tar.NewReader(&t.onDemand)
	}
	for ; t.reached < t.current; t.reached++ {
		if _, err := t.content.Next(); err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return 0, t.explain(err)
		}
	}
	n, err := t.content.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = t.explain(err)
	}
	return n, err
}

// explain finds the cause of a failure to inflate a known run. The run was valid in the previous
// archive, so it checks first whether the file has changed since it was hashed.
func (t *runTracker) explain(err error) error {
	if cause := t.onDemand.reread.finish(); cause != nil {
		return cause
	} else if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
