// Package store reads and writes the places where releases are kept: s3://, gs://,
// http(s):// and file:// URLs. Its errors name the URL, with any secrets hidden.
//
// Package location parses a URL. Packages s3, gcs, web and file each turn one kind of
// location into a backend.Object, which makes a single try with no time limit. Packages
// limit and retry add the timeouts, the bandwidth limit and the retries to all of them.
//
// A new kind of store needs a package, a scheme in location.Clean, a case in Client.bare
// and in send, one in OpenFolder if it can be listed, and an entry in TestContract.
package store

import (
	"errors"
	"fmt"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/store/backend"
	"github.com/stretcher/stretcher/lib/internal/store/file"
	"github.com/stretcher/stretcher/lib/internal/store/gcs"
	"github.com/stretcher/stretcher/lib/internal/store/limit"
	"github.com/stretcher/stretcher/lib/internal/store/location"
	"github.com/stretcher/stretcher/lib/internal/store/retry"
	"github.com/stretcher/stretcher/lib/internal/store/s3"
	"github.com/stretcher/stretcher/lib/internal/store/web"
	"github.com/stretcher/stretcher/lib/job"
)

// ErrNotFound matches the error for an object, or a bucket, that does not exist.
var ErrNotFound = backend.ErrNotFound

// IgnoreNotFound returns nil for ErrNotFound, and any other error as it is.
func IgnoreNotFound(err error) error { return backend.IgnoreNotFound(err) }

// Config says how to reach the stores. It has the same fields as cli.SourceFlags,
// so that a command passes its flags with a plain conversion.
type Config struct {
	Header      []string      // "Name: value", sent with http(s) requests
	S3PathStyle bool          // put the bucket in the path instead of the host name
	Retry       *uint         // nil for the default; if set, ErrNotFound is retried too
	RetryWait   *job.Duration // nil backs off
	IdleTimeout job.Duration  // 0 waits for ever
}

// Client reads and writes objects by URL. It is safe for concurrent use.
type Client struct {
	log   *logging.Logger
	retry retry.Policy
	idle  time.Duration

	web *web.Store
	s3  *s3.Store
	gcs *gcs.Store
}

// New returns a client, or an error for a malformed header. The SDKs' configuration
// and credentials are looked up only once a URL needs them.
func New(config Config, log *logging.Logger) (*Client, error) {
	headers, err := web.ParseHeaders(config.Header)
	if err != nil {
		return nil, err
	}
	transport := backend.NewTransport()
	return &Client{
		log:   log,
		retry: retry.New(config.Retry, (*time.Duration)(config.RetryWait), log),
		idle:  time.Duration(config.IdleTimeout),
		web:   &web.Store{Transport: transport, Headers: headers},
		s3:    s3.New(config.S3PathStyle),
		gcs:   gcs.New(transport),
	}, nil
}

// object returns the object at a URL, under the idle timeout and a limit in bytes a second. 0 sets no limit.
func (c *Client) object(url string, bandwidth int64) (backend.Object, error) {
	object, err := c.bare(url)
	if err != nil {
		return nil, err
	}
	return limit.Rate(limit.Idle(object, c.idle), bandwidth), nil
}

// bare returns the backend's own object for a URL, without wrappers. It does no I/O.
func (c *Client) bare(url string) (backend.Object, error) {
	const fix = "use s3://, gs://, http://, https:// or file://"
	l := location.Split(url)
	switch {
	case !l.IsURL():
		return nil, hint.With(errors.New("not a URL"), fix)
	case l.Scheme == "s3":
		return c.s3.Object(l)
	case l.Scheme == "gs":
		return c.gcs.Object(l)
	case l.IsHTTP():
		return c.web.Object(l)
	case l.Scheme == "file":
		return file.New(l)
	default:
		return nil, hint.With(fmt.Errorf("unknown scheme %q", l.Scheme), fix)
	}
}
