package archive

import (
	"crypto/sha256"
	"errors"
	"io"
	"runtime"
	"sync"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

const (
	segmentsAhead = 24
	spansAhead    = 4096
	maxInflater   = 4
)

// span is a part of the file that starts like a known run. The scan hashes it without keeping or
// inflating it.
type span struct {
	offset, size int64
	sum          digest
	run          *run // the known run that it equals, or nil if it differs
}

// scanItem is one result of a scan: a segment, or a span if segment is nil.
type scanItem struct {
	segment *segment
	span    span
}

// scan splits a file into segments ahead of its reader, and inflates them in parallel.
type scan struct {
	found chan scanItem
	err   error // valid once found is closed
	free  chan *segment
	work  chan *segment
	stop  chan struct{}
	once  sync.Once
}

// startScan starts the scan's goroutines. Segments are hashed only if known is not nil.
func startScan(split *splitter, known map[digest]*run) *scan {
	s := &scan{
		found: make(chan scanItem, spansAhead), stop: make(chan struct{}),
		free: make(chan *segment, segmentsAhead), work: make(chan *segment, segmentsAhead),
	}
	for range segmentsAhead {
		s.free <- &segment{done: make(chan struct{}, 1)}
	}
	var inflaters sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), maxInflater) {
		inflaters.Go(func() {
			var f inflater
			for seg := range s.work {
				f.inflate(seg)
				seg.done <- struct{}{}
			}
		})
	}
	go func() {
		for s.err == nil {
			s.err = s.step(split, known)
		}
		close(s.work)
		inflaters.Wait()
		close(s.found)
	}()
	return s
}

func (s *scan) step(split *splitter, known map[digest]*run) error {
	select {
	case <-s.stop:
		return errClosed
	default:
	}
	offset := split.offset
	data, err := split.next()
	if err != nil {
		return err
	}
	var sum digest
	if known != nil {
		sum = sha256.Sum256(data)
	}
	if candidate := known[sum]; candidate != nil {
		return s.hashSpan(split, offset, candidate)
	}
	select {
	case seg := <-s.free:
		seg.compressed, seg.sum = append(seg.compressed[:0], data...), sum
		s.work <- seg
		s.found <- scanItem{segment: seg}
		return nil
	case <-s.stop:
		return errClosed
	}
}

// hashSpan is called when the segment at offset equals the first of a known run. It hashes as many
// bytes as that run has, and reports them as a span.
func (s *scan) hashSpan(split *splitter, offset int64, candidate *run) error {
	hashed := span{offset: offset, sum: digest{}.chain(candidate.head)}
	for split.offset < offset+candidate.size {
		data, err := split.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		hashed.sum = hashed.sum.chain(sha256.Sum256(data))
	}
	hashed.size = split.offset - offset
	if hashed.sum == candidate.sum {
		hashed.run = candidate
	}
	s.found <- scanItem{span: hashed}
	return nil
}

func (s *scan) next() (scanItem, error) {
	item, ok := <-s.found
	if !ok {
		return item, s.err
	}
	if item.segment != nil {
		<-item.segment.done
	}
	return item, nil
}

// close returns once nothing reads the file any more.
func (s *scan) close() {
	s.once.Do(func() { close(s.stop) })
	for range s.found {
	}
}

var errRewritten = hint.With(errors.New("the archive changed while it was read"), "run st-verify again")

// spanReader reads a span from the file again, when its content is needed. The archive's checksum
// covers only the first reading, so at the end of the span it checks that the bytes were the same.
type spanReader struct {
	splitter  *splitter
	want, sum digest
	segment   segment
}

func (s span) open(file io.ReaderAt) *spanReader {
	return &spanReader{splitter: newSplitter(io.NewSectionReader(file, s.offset, s.size), s.size), want: s.sum}
}

func (r *spanReader) next() (*segment, error) {
	data, err := r.splitter.next()
	if errors.Is(err, io.EOF) && r.sum != r.want {
		return nil, errRewritten
	} else if err != nil {
		return nil, err
	}
	r.segment.compressed, r.segment.sum = data, sha256.Sum256(data)
	r.sum = r.sum.chain(r.segment.sum)
	return &r.segment, nil
}

// finish hashes the rest of the span, to verify the part that has been read. r may be nil.
func (r *spanReader) finish() error {
	for r != nil {
		if _, err := r.next(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}
