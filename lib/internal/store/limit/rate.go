package limit

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/store/backend"
)

// throttled shares one bandwidth limit among all the parts opened through it.
type throttled struct {
	backend.Object
	limiter *rate.Limiter
}

// Rate limits the bandwidth of all the reads of an object together. 0 sets no limit.
func Rate(object backend.Object, bytesPerSecond int64) backend.Object {
	if bytesPerSecond <= 0 {
		return object
	}
	// A twentieth of a second at a time keeps the flow even.
	burst := int(min(max(bytesPerSecond/20, 1), 4<<20))
	return throttled{object, rate.NewLimiter(rate.Limit(bytesPerSecond), burst)}
}

func (o throttled) Open(ctx context.Context, want backend.Range) (*backend.Part, error) {
	part, err := o.Object.Open(ctx, want)
	if err != nil {
		return nil, err
	}
	inner := part.Body
	part.Body = backend.Body(func(p []byte) (int, error) {
		n, err := inner.Read(p[:min(len(p), o.limiter.Burst())])
		// Not WaitN, which fails ahead of a deadline with an error of its own.
		if err := pause.For(ctx, o.limiter.ReserveN(time.Now(), n).Delay()); err != nil {
			return n, err
		}
		return n, err
	}, inner.Close)
	return part, nil
}
