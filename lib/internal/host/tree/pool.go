package tree

import (
	"io"
	"sync"
	"sync/atomic"
)

const (
	workers       = 2 // more would be no faster: a single goroutine reads the archive
	batchBytes    = 1 << 20
	batchFiles    = 128
	maxPooledSize = batchBytes / 2
)

// batch is a series of consecutive small files with their content.
type batch struct {
	nodes []*node
	data  []byte
}

// pool compares and writes small files while the loader reads on.
type pool struct {
	filling *batch
	queue   chan *batch
	free    chan *batch
	busy    sync.WaitGroup // batches in flight
	running sync.WaitGroup
	failure atomic.Pointer[error]
}

func newPool(s *attemptState) *pool {
	const queued = 2 * workers
	p := &pool{queue: make(chan *batch, queued), free: make(chan *batch, queued+workers+1)}
	for range workers {
		p.running.Go(func() {
			w := s.newWriter()
			defer w.close()
			for b := range p.queue {
				p.work(w, b)
				p.free <- b
				p.busy.Done()
			}
		})
	}
	return p
}

func (p *pool) work(w *writer, b *batch) {
	data := b.data
	for _, n := range b.nodes {
		if p.failure.Load() != nil {
			return
		}
		if err := w.put(n, content{head: data[:n.size]}); err != nil {
			p.fail(err)
		}
		data = data[n.size:]
	}
}

func (p *pool) fail(err error) { p.failure.CompareAndSwap(nil, &err) }

func (p *pool) err() error {
	if err := p.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// submit reads n's content and queues it. From then until drain, n belongs to a worker.
func (p *pool) submit(n *node, body io.Reader) error {
	if b := p.filling; b != nil && (len(b.nodes) == batchFiles || len(b.data)+int(n.size) > batchBytes) {
		p.flush()
	}
	if p.filling == nil {
		select {
		case p.filling = <-p.free:
			p.filling.nodes, p.filling.data = p.filling.nodes[:0], p.filling.data[:0]
		default:
			p.filling = &batch{data: make([]byte, 0, batchBytes)}
		}
	}
	b := p.filling
	start := len(b.data)
	b.data = b.data[:start+int(n.size)]
	if _, err := io.ReadFull(body, b.data[start:]); err != nil {
		return err
	}
	b.nodes = append(b.nodes, n)
	return p.err()
}

func (p *pool) flush() {
	if p.filling != nil {
		p.busy.Add(1)
		p.queue <- p.filling
		p.filling = nil
	}
}

// drain returns once all that was submitted is done.
func (p *pool) drain() error {
	p.flush()
	p.busy.Wait()
	return p.err()
}

// close abandons what is still queued.
func (p *pool) close() {
	p.fail(io.ErrClosedPipe)
	close(p.queue)
	p.running.Wait()
}
