package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/stretcher/stretcher/lib/internal/store/backend"
)

// errRangesLost marks a failed range request, after which a plain download may still work.
var errRangesLost = errors.New("ranges failed")

// piece is a range of an object's bytes that is still to be fetched.
type piece struct {
	offset, length int64
	opened         io.ReadCloser // a reply that starts at offset, if there is one already
}

// ranges fetches any set of pieces of one version of an object, several at a time.
type ranges struct {
	client  *Client
	url     string
	object  backend.Object
	version string
	size    int64
	out     io.WriterAt

	mu      sync.Mutex
	queue   []piece
	workers int
}

// fetch writes each piece at its own offset, starting them in order. The first
// failure goes to abort, which must end ctx and the replies already opened.
func (r *ranges) fetch(ctx context.Context, abort context.CancelCauseFunc, pieces []piece, connections int) {
	connections = min(connections, len(pieces))
	r.queue, r.workers = pieces, connections
	var workers sync.WaitGroup
	for range connections {
		workers.Go(func() {
			if err := r.work(ctx); err != nil {
				abort(err)
			}
		})
	}
	workers.Wait()
	for _, p := range r.queue {
		if p.opened != nil {
			_ = p.opened.Close()
		}
	}
}

// work is one connection. Each piece has the full number of retries.
func (r *ranges) work(ctx context.Context) error {
	buffer := make([]byte, copyBuffer)
	for {
		p, ok := r.take()
		if !ok {
			return nil
		}
		retired := false
		err := r.client.retrying(ctx, r.url, func() error {
			err := r.copy(ctx, &p, buffer)
			retired = busy(err) && r.retire(p)
			if retired {
				return nil
			}
			return err
		})
		if err != nil || retired {
			return err
		}
	}
}

// take returns the next piece. A worker that gets none must stop.
func (r *ranges) take() (piece, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.queue) == 0 {
		r.workers--
		return piece{}, false
	}
	p := r.queue[0]
	r.queue = r.queue[1:]
	return p, true
}

// retire stops this worker and puts p back in the queue, unless it is the last worker.
func (r *ranges) retire(p piece) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.workers == 1 {
		return false
	}
	r.workers--
	r.queue = slices.Insert(r.queue, 0, p)
	return true
}

// busy reports whether the server wants fewer connections. With Retry-After, it gets that wait instead.
func busy(err error) bool {
	t, _ := errors.AsType[backend.Transient](err)
	refused, _ := errors.AsType[backend.StatusError](err)
	overloaded := refused.Status == http.StatusServiceUnavailable || refused.Status == http.StatusTooManyRequests
	return overloaded && t.After <= 0
}

// copy is one try, which leaves in p what is still missing.
func (r *ranges) copy(ctx context.Context, p *piece, buffer []byte) (err error) {
	reply := p.opened
	p.opened = nil
	if reply == nil {
		reply, err = r.open(ctx, *p)
		if err != nil {
			return err
		}
	}
	defer func() { _ = reply.Close() }()
	n, err := io.CopyBuffer(io.NewOffsetWriter(r.out, p.offset), io.LimitReader(reply, p.length), buffer)
	p.offset, p.length = p.offset+n, p.length-n
	switch {
	case p.length == 0:
		return nil
	case err == nil:
		return backend.Transient{Err: backend.ErrCut}
	default:
		return err
	}
}

func (r *ranges) open(ctx context.Context, p piece) (io.ReadCloser, error) {
	part, err := r.object.Open(ctx, backend.Range{Offset: p.offset, Length: p.length, Version: r.version})
	switch {
	case errors.Is(err, backend.ErrChanged), errors.Is(err, backend.ErrBadRange):
	case err != nil:
		return nil, err
	case !part.Ranged:
		_ = part.Body.Close()
		err = errors.New("the server sent the whole object")
	case part.Size != r.size:
		_ = part.Body.Close()
		err = backend.ErrChanged
	default:
		return part.Body, nil
	}
	return nil, fmt.Errorf("%w: %w", errRangesLost, err)
}
