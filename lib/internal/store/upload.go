package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/internal/store/backend"
	"github.com/stretcher/stretcher/lib/internal/store/file"
	"github.com/stretcher/stretcher/lib/internal/store/gcs"
	"github.com/stretcher/stretcher/lib/internal/store/s3"
	"github.com/stretcher/stretcher/lib/internal/store/web"
)

// UploadOptions describe the object that an upload makes. All are optional.
type UploadOptions struct {
	ContentType, CacheControl string
	Progress                  Progress
}

// Upload stores all of a regular file at url, whatever the file's offset. If it
// fails, url has what it had before, or else the whole new object.
func (c *Client) Upload(ctx context.Context, url string, content *os.File, options UploadOptions) error {
	describe := func(err error) error { return fmt.Errorf("upload %s: %w", redact.URL(url), err) }
	info, err := content.Stat()
	if err != nil {
		return describe(err)
	}
	if !info.Mode().IsRegular() {
		return describe(fmt.Errorf("%s is not a regular file", content.Name()))
	}
	object, err := c.bare(url)
	if err != nil {
		return describe(err)
	}
	err = send(ctx, object, &backend.Upload{
		Data:         content,
		Size:         info.Size(),
		ContentType:  cmp.Or(options.ContentType, "application/octet-stream"),
		CacheControl: options.CacheControl,
		Progress:     options.Progress,
		IdleTimeout:  c.idle,
		Retry:        func(ctx context.Context, try func() error) error { return c.retry.Do(ctx, describe, try) },
		Warn:         func(err error, consequence string) { c.log.Warnf("%v; %s", describe(err), consequence) },
	})
	if err != nil {
		return describe(err)
	}
	return nil
}

// send calls the backend's upload function. That is not a method of backend.Object,
// because the linker would then keep the upload code in the commands that only read.
func send(ctx context.Context, object backend.Object, u *backend.Upload) error {
	switch o := object.(type) {
	case s3.Object:
		return u.InParts(func() error { return s3.Upload(ctx, o, u) })
	case gcs.Object:
		return u.InParts(func() error { return gcs.Upload(ctx, o, u) })
	case web.Object:
		return web.Upload(ctx, o, u)
	case file.Object:
		return file.Upload(ctx, o, u)
	default:
		return errors.New("this kind of URL cannot be written to")
	}
}
