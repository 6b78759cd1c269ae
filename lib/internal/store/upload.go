package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/redact"
)

// partSize is how much of a large file one request carries to an object store.
const partSize = 8 << 20

// UploadOptions describe the object that an upload makes. All are optional.
type UploadOptions struct {
	ContentType, CacheControl string
	Progress                  Progress
}

// Upload stores all of a regular file at url, whatever the file's offset. If it
// fails, url has what it had before, or else the whole new object.
func (c *Client) Upload(ctx context.Context, url string, file *os.File, options UploadOptions) error {
	u := &upload{client: c, url: url, UploadOptions: options}
	if err := u.run(ctx, file); err != nil {
		return u.failure(err)
	}
	return nil
}

// upload is one file on its way.
type upload struct {
	UploadOptions
	client *Client
	url    string
	data   io.ReaderAt
	size   int64

	mu   sync.Mutex
	sent int64
}

func (u *upload) run(ctx context.Context, content *os.File) error {
	info, err := content.Stat()
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", content.Name())
	}
	u.data, u.size = content, info.Size()
	if u.ContentType == "" {
		u.ContentType = "application/octet-stream"
	}
	object, err := u.client.backend(u.url)
	if err != nil {
		return err
	}
	// Not a method of Object, which would link all this into the commands that only read.
	switch o := object.(type) {
	case s3Object:
		return u.inParts(func() error { return u.toS3(ctx, o) })
	case gcsObject:
		return u.inParts(func() error { return u.toGCS(ctx, o) })
	case webObject:
		return u.toWeb(ctx, o)
	case file:
		return u.toFile(ctx, string(o))
	default:
		return errors.New("this kind of URL cannot be written to")
	}
}

// errForgotten reports that a store no longer knows an upload that it began. GCS may drop
// one at any time, and some S3 stores say this when a completion, whose reply was lost, is repeated.
var errForgotten = errors.New("the server has forgotten the upload")

// inParts gives an upload that the store has forgotten one more start.
func (u *upload) inParts(send func() error) error {
	err := send()
	if !errors.Is(err, errForgotten) {
		return err
	}
	u.client.log.Warnf("%v; starting again", u.failure(err))
	u.mu.Lock()
	u.sent = 0
	u.mu.Unlock()
	return send()
}

func (u *upload) failure(err error) error {
	return fmt.Errorf("upload %s: %w", redact.URL(u.url), err)
}

// request makes a request that carries length bytes of the file, with retries and the idle timeout.
func (u *upload) request(ctx context.Context, length int64, try func(context.Context, *attempt) error) error {
	return u.client.persist(ctx, u.failure, func() error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		a := &attempt{upload: u, length: length}
		if limit := u.client.idle; limit > 0 {
			a.timer = time.AfterFunc(limit, func() {
				cancel(transient{error: fmt.Errorf("the server took no data and gave no answer for %s", limit)})
			})
			defer a.timer.Stop()
		}
		err := try(ctx, a)
		a.end(err == nil)
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	})
}

// attempt is one try of a request. The upload's lock guards it, since a
// transport may still be reading the body when the reply has come.
type attempt struct {
	*upload
	timer         *time.Timer // nil without an idle timeout
	length, taken int64
	ended         bool
}

// watch returns a body whose reading counts as progress, from the start.
func (a *attempt) watch(r io.ReadCloser) io.ReadCloser {
	var total int64
	return body{close: r.Close, read: func(p []byte) (int, error) {
		n, err := r.Read(p)
		total += int64(n)
		a.mu.Lock()
		defer a.mu.Unlock()
		if !a.ended {
			a.reach(min(total, a.length)) // an SDK adds its framing
			if a.timer != nil {
				a.timer.Reset(a.client.idle)
			}
		}
		return n, err
	}}
}

func (a *attempt) end(succeeded bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ended = true; succeeded {
		a.reach(a.length)
	} else {
		a.reach(0)
	}
}

func (a *attempt) reach(taken int64) {
	a.sent, a.taken = a.sent+taken-a.taken, taken
	if a.Progress != nil {
		a.Progress(a.sent, a.size)
	}
}

// section returns the attempt's bytes, which begin at offset.
func (a *attempt) section(offset int64) io.ReadCloser {
	return a.watch(io.NopCloser(io.NewSectionReader(a.data, offset, a.length)))
}

// asPut makes req a PUT of the attempt's bytes.
func (a *attempt) asPut(req *http.Request, offset int64) {
	req.Method, req.ContentLength = http.MethodPut, a.length
	if a.length > 0 {
		req.Body = a.section(offset)
		req.GetBody = func() (io.ReadCloser, error) { return a.section(offset), nil }
	}
}
