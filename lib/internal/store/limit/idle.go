// Package limit wraps a backend.Object in an idle timeout or a bandwidth limit.
package limit

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/stretcher/stretcher/lib/internal/store/backend"
)

// Idle gives up on a server that stays silent. The clock runs only while
// a call waits, so a slow consumer or a bandwidth limit is never taken for a stall.
// A limit of 0 waits for ever.
func Idle(object backend.Object, limit time.Duration) backend.Object {
	if limit == 0 {
		return object
	}
	return idleLimited{object, limit}
}

type idleLimited struct {
	backend.Object
	limit time.Duration
}

func (o idleLimited) Open(ctx context.Context, want backend.Range) (*backend.Part, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(o.limit, func() {
		cancel(backend.Transient{Err: fmt.Errorf("no data from the server for %s", o.limit)})
	})
	explain := func(err error) error {
		timer.Stop()
		if err != nil && err != io.EOF && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	}

	part, err := o.Object.Open(ctx, want)
	err = explain(err)
	if err != nil {
		cancel(nil)
		return nil, err
	}
	inner := part.Body
	part.Body = backend.Body(
		func(p []byte) (int, error) {
			timer.Reset(o.limit)
			n, err := inner.Read(p)
			return n, explain(err)
		},
		func() error {
			defer cancel(nil)
			return inner.Close()
		},
	)
	return part, nil
}
