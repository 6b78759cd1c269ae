package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/stretcher/stretcher/lib/internal/store/backend"
)

// Span is a range of an object's bytes.
type Span struct{ Offset, Length int64 }

// Absent reports whether an error may mean only that there is no such object.
// S3 and GCS answer 403 for one to a reader who may not list the bucket.
func Absent(err error) bool {
	refused, _ := errors.AsType[backend.StatusError](err)
	return errors.Is(err, ErrNotFound) || refused.Status == http.StatusForbidden
}

// Peek returns the bytes of a span, or fewer where the object ends, in a single
// try. Even with an error, it says how many bytes it received.
func (c *Client) Peek(
	ctx context.Context, url string, span Span, options Options,
) (data []byte, received int64, err error) {
	object, err := c.object(url, options.Bandwidth)
	if err != nil {
		return nil, 0, err
	}
	part, err := object.Open(ctx, backend.Range{Offset: span.Offset, Length: span.Length})
	refused, _ := errors.AsType[backend.StatusError](err)
	if refused.Status == http.StatusRequestedRangeNotSatisfiable {
		return nil, 0, nil // the span begins past the end, as any does in an empty object
	} else if err != nil {
		return nil, 0, err
	}
	defer func() { _ = part.Body.Close() }()
	if !part.Ranged {
		received, err = io.CopyN(io.Discard, part.Body, span.Offset)
		if err != nil {
			return nil, received, err
		}
	}
	data, err = io.ReadAll(io.LimitReader(part.Body, span.Length))
	return data, received + int64(len(data)), err
}

// SpanRequest asks for some spans of an object, whose other bytes the caller already has.
type SpanRequest struct {
	Size  int64  // that the object must have
	Spans []Span // at least one
	// Fill writes the other bytes. It runs beside the download, once the server has confirmed the size.
	Fill func(context.Context) error
}

// DownloadSpans writes each span to sink at its own offset, and returns the bytes
// received. The first request has a single try, since a plain download can follow.
func (c *Client) DownloadSpans(
	ctx context.Context, url string, sink Sink, want SpanRequest, options Options,
) (int64, error) {
	object, err := c.object(url, options.Bandwidth)
	if err != nil {
		return 0, err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	out := &meter{sink: sink, report: options.Progress}
	var pieces []piece
	for _, span := range want.Spans {
		out.expected += span.Length
		for done := int64(0); done < span.Length; done += maxPiece {
			pieces = append(pieces, piece{offset: span.Offset + done, length: min(maxPiece, span.Length-done)})
		}
	}
	first, err := object.Open(ctx, backend.Range{Offset: pieces[0].offset, Length: pieces[0].length})
	if err != nil {
		return 0, err
	}
	if !first.Ranged || first.Size != want.Size {
		_ = first.Body.Close()
		if !first.Ranged {
			return 0, errors.New("the server does not do ranges")
		}
		return 0, fmt.Errorf("the archive has %d bytes, not %d", first.Size, want.Size)
	}
	pieces[0].opened = first.Body

	var filling sync.WaitGroup
	filling.Go(func() {
		if err := want.Fill(ctx); err != nil {
			abort(err)
		}
	})
	r := &ranges{client: c, url: url, object: object, version: first.Version, size: want.Size, out: out}
	r.fetch(ctx, abort, pieces, max(options.Connections, 1))
	filling.Wait()
	return out.Transferred, context.Cause(ctx)
}
