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
	piecesAhead = 24
	spansAhead  = 4096
	maxInflater = 4
)

// span is a series of pieces that were hashed and then let go, since they began like a known run.
type span struct {
	offset, size int64
	sum          digest
	run          *run // nil if they turned out to differ from it
}

// find is what a scan comes upon: a piece, or else a span.
type find struct {
	piece *piece
	span  span
}

// scan cuts a file into pieces ahead of its reader, and has them inflated in parallel.
type scan struct {
	found chan find
	err   error // valid once found is closed
	free  chan *piece
	work  chan *piece
	stop  chan struct{}
	once  sync.Once
}

// startScan hashes the pieces unless known is nil.
func startScan(c *cutter, known map[digest]*run) *scan {
	s := &scan{
		found: make(chan find, spansAhead), stop: make(chan struct{}),
		free: make(chan *piece, piecesAhead), work: make(chan *piece, piecesAhead),
	}
	for range piecesAhead {
		s.free <- &piece{done: make(chan struct{}, 1)}
	}
	var inflaters sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), maxInflater) {
		inflaters.Go(func() {
			var f inflater
			for p := range s.work {
				f.inflate(p)
				p.done <- struct{}{}
			}
		})
	}
	go func() {
		for s.err == nil {
			s.err = s.step(c, known)
		}
		close(s.work)
		inflaters.Wait()
		close(s.found)
	}()
	return s
}

func (s *scan) step(c *cutter, known map[digest]*run) error {
	select {
	case <-s.stop:
		return errClosed
	default:
	}
	offset := c.offset
	data, err := c.next()
	if err != nil {
		return err
	}
	var sum digest
	if known != nil {
		sum = sha256.Sum256(data)
	}
	if like := known[sum]; like != nil {
		return s.pass(c, offset, like)
	}
	select {
	case p := <-s.free:
		p.packed, p.sum = append(p.packed[:0], data...), sum
		s.work <- p
		s.found <- find{piece: p}
		return nil
	case <-s.stop:
		return errClosed
	}
}

// pass goes over as many bytes as the run has whose first piece was at offset.
func (s *scan) pass(c *cutter, offset int64, like *run) error {
	passed := span{offset: offset, sum: digest{}.then(like.head)}
	for c.offset < offset+like.size {
		data, err := c.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		passed.sum = passed.sum.then(sha256.Sum256(data))
	}
	if passed.size = c.offset - offset; passed.sum == like.sum {
		passed.run = like
	}
	s.found <- find{span: passed}
	return nil
}

func (s *scan) next() (find, error) {
	f, ok := <-s.found
	if !ok {
		return f, s.err
	}
	if f.piece != nil {
		<-f.piece.done
	}
	return f, nil
}

// close returns once nothing reads the file any more.
func (s *scan) close() {
	s.once.Do(func() { close(s.stop) })
	for range s.found {
	}
}

var errRewritten = hint.With(errors.New("the archive changed while it was read"), "run st-verify again")

// rescan reads a span after all. The archive's checksum covers these bytes
// only if they are those of the first reading, which the end reveals.
type rescan struct {
	cutter    *cutter
	want, sum digest
	piece     piece
}

func (s span) open(file io.ReaderAt) *rescan {
	return &rescan{cutter: newCutter(io.NewSectionReader(file, s.offset, s.size), s.size), want: s.sum}
}

func (r *rescan) next() (*piece, error) {
	data, err := r.cutter.next()
	if errors.Is(err, io.EOF) && r.sum != r.want {
		return nil, errRewritten
	} else if err != nil {
		return nil, err
	}
	r.piece.packed, r.piece.sum = data, sha256.Sum256(data)
	r.sum = r.sum.then(r.piece.sum)
	return &r.piece, nil
}

// finish checks what has been read, by hashing the rest.
func (r *rescan) finish() error {
	for r != nil {
		if _, err := r.next(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}
