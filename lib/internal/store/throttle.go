package store

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/stretcher/stretcher/lib/internal/command/pause"
)

// throttled shares one bandwidth limit among all the parts opened through it.
type throttled struct {
	Object
	limiter *rate.Limiter
}

func throttle(object Object, bytesPerSecond int64) Object {
	// A twentieth of a second at a time keeps the flow even.
	burst := int(min(max(bytesPerSecond/20, 1), 4<<20))
	return throttled{object, rate.NewLimiter(rate.Limit(bytesPerSecond), burst)}
}

func (o throttled) Open(ctx context.Context, want Range) (*Part, error) {
	part, err := o.Object.Open(ctx, want)
	if err != nil {
		return nil, err
	}
	inner := part.Body
	part.Body = body{close: inner.Close, read: func(p []byte) (int, error) {
		n, err := inner.Read(p[:min(len(p), o.limiter.Burst())])
		// Not WaitN, which fails ahead of a deadline with an error of its own.
		if err := pause.For(ctx, o.limiter.ReserveN(time.Now(), n).Delay()); err != nil {
			return n, err
		}
		return n, err
	}}
	return part, nil
}
