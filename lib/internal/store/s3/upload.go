package s3

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/feature/s3/manager"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"

	"github.com/stretcher/stretcher/lib/internal/store/backend"
)

const abortTimeout = 15 * time.Second

// Upload stores a file, in parts if it is large.
//
//nolint:staticcheck // the manager is deprecated, but reads each part straight from the file
func Upload(ctx context.Context, o Object, u *backend.Upload) error {
	client, err := o.store.client()
	if err != nil {
		return err
	}
	_, err = manager.NewUploader(s3Calls{u, o}, func(m *manager.Uploader) {
		m.PartSize, m.RequestChecksumCalculation = backend.PartSize, client.Options().RequestChecksumCalculation
	}).Upload(ctx, &s3.PutObjectInput{
		Bucket: &o.bucket, Key: &o.key, Body: io.NewSectionReader(u.Data, 0, u.Size),
		ContentType: &u.ContentType, CacheControl: optional(u.CacheControl),
	})
	if _, ok := errors.AsType[manager.MultiUploadFailure](err); ok {
		return errors.Unwrap(err) // the rest is the ID of an upload that is over
	}
	return err
}

// s3Calls gives each of the manager's calls its own retries and idle timeout, in the bucket's region.
type s3Calls struct {
	upload *backend.Upload
	object Object
}

type s3Option = func(*s3.Options)

func (c s3Calls) PutObject(
	ctx context.Context, in *s3.PutObjectInput, options ...s3Option,
) (*s3.PutObjectOutput, error) {
	return callS3(ctx, c, (*s3.Client).PutObject, in, in.Body, options)
}

func (c s3Calls) CreateMultipartUpload(
	ctx context.Context, in *s3.CreateMultipartUploadInput, options ...s3Option,
) (*s3.CreateMultipartUploadOutput, error) {
	out, err := callS3(ctx, c, (*s3.Client).CreateMultipartUpload, in, nil, options)
	if err == nil && out.UploadId == nil {
		return nil, errors.New("the server gave no ID for the upload")
	}
	return out, err
}

func (c s3Calls) UploadPart(
	ctx context.Context, in *s3.UploadPartInput, options ...s3Option,
) (*s3.UploadPartOutput, error) {
	return callS3(ctx, c, (*s3.Client).UploadPart, in, in.Body, options)
}

func (c s3Calls) CompleteMultipartUpload(
	ctx context.Context, in *s3.CompleteMultipartUploadInput, options ...s3Option,
) (*s3.CompleteMultipartUploadOutput, error) {
	return callS3(ctx, c, (*s3.Client).CompleteMultipartUpload, in, nil, options)
}

// AbortMultipartUpload outlives an interrupt: parts that are left cost money.
func (c s3Calls) AbortMultipartUpload(
	ctx context.Context, in *s3.AbortMultipartUploadInput, options ...s3Option,
) (*s3.AbortMultipartUploadOutput, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	out, err := callS3(ctx, c, (*s3.Client).AbortMultipartUpload, in, nil, options)
	if err != nil && !errors.Is(err, backend.ErrNotFound) && !errors.Is(err, backend.ErrForgotten) {
		c.upload.Warn(err, "the parts sent so far stay in the bucket")
	}
	return out, err
}

func callS3[In, Out any](
	ctx context.Context, c s3Calls,
	method func(*s3.Client, context.Context, In, ...s3Option) (Out, error),
	in In, payload io.Reader, options []s3Option,
) (out Out, err error) {
	part, ok := payload.(io.Seeker)
	if !ok {
		part = io.NewSectionReader(nil, 0, 0)
	}
	length, err := part.Seek(0, io.SeekEnd)
	if err != nil {
		return out, err
	}
	err = c.upload.Request(ctx, length, func(ctx context.Context, a *backend.Attempt) error {
		client, err := c.object.store.ready(ctx)
		if err != nil {
			return err
		}
		watch := func(o *s3.Options) { o.HTTPClient = watchedClient{o.HTTPClient, a} }
		err = c.object.inRegion(client, func(region s3Option) error {
			if _, err := part.Seek(0, io.SeekStart); err != nil {
				return err
			}
			out, err = method(client, ctx, in, slices.Concat(options, []s3Option{region, watch})...)
			return err
		})
		e, ok := errors.AsType[smithy.APIError](err)
		if ok && e.ErrorCode() == "InternalError" { // which can come with a 200
			cause := backend.StatusError{Status: http.StatusInternalServerError, Code: e.ErrorCode()}
			return backend.Transient{Err: cause}
		}
		if ok && e.ErrorCode() == "NoSuchUpload" {
			return backend.ErrForgotten
		}
		return s3Error(err, client.Options(), backend.Range{}, toUpload)
	})
	return out, err
}

// watchedClient counts a body as it is sent, and not as the SDK reads it to sign it.
type watchedClient struct {
	s3.HTTPClient
	attempt *backend.Attempt
}

func (c watchedClient) Do(req *http.Request) (*http.Response, error) {
	if req.Body != nil && req.Body != http.NoBody {
		req.Body = c.attempt.Watch(req.Body)
	}
	return c.HTTPClient.Do(req)
}
