package backend

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

// PartSize is how much of a large file one request carries to an object store.
const PartSize = 8 << 20

// Upload is a file being sent to a store. A backend sends it through Request.
type Upload struct {
	Data                      io.ReaderAt
	Size                      int64
	ContentType, CacheControl string
	Progress                  func(sent, size int64) // or nil
	IdleTimeout               time.Duration          // 0 waits for ever

	// Retry calls try until it succeeds or the retries run out.
	Retry func(ctx context.Context, try func() error) error
	// Warn logs an error that does not end the upload, and what follows from it.
	Warn func(err error, consequence string)

	mu   sync.Mutex
	sent int64
}

// ErrForgotten reports that a store no longer knows an upload that it began. GCS may drop
// one at any time, and some S3 stores say this when a completion, whose reply was lost, is repeated.
var ErrForgotten = errors.New("the server has forgotten the upload")

// InParts runs a multipart upload, and starts it once more if the store has forgotten it.
func (u *Upload) InParts(send func() error) error {
	err := send()
	if !errors.Is(err, ErrForgotten) {
		return err
	}
	u.Warn(err, "starting again")
	u.mu.Lock()
	u.sent = 0
	u.mu.Unlock()
	return send()
}

// Request makes a request that carries length bytes of the file, with retries and the idle timeout.
func (u *Upload) Request(ctx context.Context, length int64, try func(context.Context, *Attempt) error) error {
	return u.Retry(ctx, func() error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		a := u.Begin(length)
		if limit := u.IdleTimeout; limit > 0 {
			a.timer = time.AfterFunc(limit, func() {
				cancel(Transient{Err: fmt.Errorf("the server took no data and gave no answer for %s", limit)})
			})
			defer a.timer.Stop()
		}
		err := try(ctx, a)
		a.End(err == nil)
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	})
}

// Attempt is one try of a request. The upload's lock guards it, since a
// transport may still be reading the body when the reply has come.
type Attempt struct {
	*Upload
	timer  *time.Timer // nil without an idle timeout
	Length int64       // of the request's body
	taken  int64       // how much of the body has been read
	ended  bool
}

// Begin starts an attempt without retries or a timeout. The caller must End it.
func (u *Upload) Begin(length int64) *Attempt { return &Attempt{Upload: u, Length: length} }

// Watch wraps a request body, so that reading it reports progress and resets the idle timeout.
func (a *Attempt) Watch(r io.ReadCloser) io.ReadCloser {
	var total int64
	return body{close: r.Close, read: func(p []byte) (int, error) {
		n, err := r.Read(p)
		total += int64(n)
		a.mu.Lock()
		defer a.mu.Unlock()
		if !a.ended {
			a.reach(min(total, a.Length)) // an SDK adds its framing
			if a.timer != nil {
				a.timer.Reset(a.IdleTimeout)
			}
		}
		return n, err
	}}
}

// End counts the whole body as sent, or none of it.
func (a *Attempt) End(succeeded bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ended = true
	if succeeded {
		a.reach(a.Length)
	} else {
		a.reach(0)
	}
}

// reach records how much of the body has been read, and reports the progress.
func (a *Attempt) reach(taken int64) {
	a.sent, a.taken = a.sent+taken-a.taken, taken
	if a.Progress != nil {
		a.Progress(a.sent, a.Size)
	}
}

// Section returns the attempt's bytes, which begin at offset.
func (a *Attempt) Section(offset int64) io.ReadCloser {
	return a.Watch(io.NopCloser(io.NewSectionReader(a.Data, offset, a.Length)))
}

// AsPut makes req a PUT of the attempt's bytes.
func (a *Attempt) AsPut(req *http.Request, offset int64) {
	req.Method, req.ContentLength = http.MethodPut, a.Length
	if a.Length > 0 {
		req.Body = a.Section(offset)
		req.GetBody = func() (io.ReadCloser, error) { return a.Section(offset), nil }
	}
}
