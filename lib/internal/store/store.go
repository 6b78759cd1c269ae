// Package store reads manifests and archives from s3://, gs://, http(s):// and
// file:// URLs. Its errors name the URL, with any secrets hidden.
package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
)

// Client reads objects by URL. It is safe for concurrent use.
type Client struct {
	log   *logging.Logger
	retry retryPolicy
	idle  time.Duration

	web *web
	s3  *s3Store
	gcs *gcsStore
}

// New returns a client, or an error for flags that are wrong. Configuration and
// credentials are looked up only once a URL needs them.
func New(flags cli.SourceFlags, log *logging.Logger) (*Client, error) {
	headers, err := parseHeaders(flags.Header)
	if err != nil {
		return nil, err
	}
	transport := newTransport()
	return &Client{
		log:   log,
		retry: newRetryPolicy(flags),
		idle:  time.Duration(flags.IdleTimeout),
		web:   &web{transport: transport, headers: headers},
		s3:    newS3Store(flags.S3PathStyle),
		gcs:   newGCSStore(transport),
	}, nil
}

// Object returns the object at a URL, with the idle timeout but without retries.
// It does no I/O.
func (c *Client) Object(url string) (Object, error) {
	object, err := c.backend(url)
	if err != nil || c.idle == 0 {
		return object, err
	}
	return idleLimited{object, c.idle}, nil
}

func (c *Client) backend(url string) (Object, error) {
	scheme, rest, ok := strings.Cut(url, ":")
	switch scheme = strings.ToLower(scheme); {
	case !ok || !strings.HasPrefix(rest, "/"):
		return nil, hint.With(errors.New("not a URL"), "use s3://, gs://, http://, https:// or file://")
	case scheme == "s3":
		return c.s3.object(locate(rest))
	case scheme == "gs":
		return c.gcs.object(locate(rest))
	case scheme == "http", scheme == "https":
		return c.web.object(url)
	case scheme == "file":
		return newFile(locate(rest))
	default:
		return nil, hint.With(fmt.Errorf("unknown scheme %q", scheme), "use s3://, gs://, http://, https:// or file://")
	}
}

// await returns the result of a call that cannot be cancelled, unless ctx ends first.
func await[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
