package store

import (
	"context"
	"fmt"
	"io"
	"time"
)

// idleLimited gives up on a server that stays silent. The clock runs only while
// a call waits, so a slow consumer or a bandwidth limit is never taken for a stall.
type idleLimited struct {
	Object
	limit time.Duration
}

func (o idleLimited) Open(ctx context.Context, want Range) (*Part, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(o.limit, func() {
		cancel(transient{error: fmt.Errorf("no data from the server for %s", o.limit)})
	})
	explain := func(err error) error {
		timer.Stop()
		if err != nil && err != io.EOF && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	}

	part, err := o.Object.Open(ctx, want)
	if err = explain(err); err != nil {
		cancel(nil)
		return nil, err
	}
	inner := part.Body
	part.Body = body{
		read: func(p []byte) (int, error) {
			timer.Reset(o.limit)
			n, err := inner.Read(p)
			return n, explain(err)
		},
		close: func() error {
			defer cancel(nil)
			return inner.Close()
		},
	}
	return part, nil
}
