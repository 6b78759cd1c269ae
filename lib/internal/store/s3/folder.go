package s3

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/store/backend"
)

// CopyPartSize is the most that one request copies. S3 allows 5 GiB, but that can outlast the idle timeout.
const CopyPartSize = 256 << 20

var (
	toList   = permissions{s3: "the account needs s3:ListBucket on the bucket", kms: toDownload.kms}
	toDelete = permissions{s3: "the account needs s3:DeleteObject on the folder's keys", kms: toDownload.kms}
	toCopy   = permissions{
		s3: "the account needs s3:GetObject and s3:PutObject on the folder's keys", kms: toUpload.kms,
	}
)

// Folder is the keys of a bucket that begin with a prefix.
type Folder struct {
	Store          *Store
	Bucket, Prefix string
	PartSize       int64 // a larger object is copied in parts of this size
	Request        backend.Requester
}

// request makes one call, in the bucket's region.
func request[In, Out any](
	ctx context.Context, f Folder, needs permissions,
	method func(*s3.Client, context.Context, In, ...s3Option) (Out, error), in In,
) (out Out, err error) {
	err = f.Request(ctx, func(ctx context.Context) error {
		client, err := f.Store.ready(ctx)
		if err != nil {
			return err
		}
		err = Object{store: f.Store, bucket: f.Bucket}.inRegion(client, func(region s3Option) (err error) {
			out, err = method(client, ctx, in, region)
			return err
		})
		var code string
		if e, ok := errors.AsType[smithy.APIError](err); ok {
			code = e.ErrorCode()
		}
		err = s3Error(err, client.Options(), backend.Range{}, needs)
		switch code {
		case "InternalError": // a copy can fail after its status of 200
			return backend.Transient{Err: backend.StatusError{Status: http.StatusInternalServerError, Code: code}}
		case "InvalidObjectState":
			return hint.With(err, "the object is in an archive storage class: restore it, or delete it by hand")
		}
		return err
	})
	return out, err
}

// List implements backend.Folder.
func (f Folder) List(ctx context.Context) (backend.Listing, error) {
	listing := backend.Listing{Now: time.Now()}
	in := &s3.ListObjectsV2Input{Bucket: &f.Bucket, Prefix: optional(f.Prefix), Delimiter: aws.String("/")}
	for {
		page, err := request(ctx, f, toList, (*s3.Client).ListObjectsV2, in)
		if err != nil {
			return listing, err
		}
		if now, ok := awsmiddleware.GetServerTime(page.ResultMetadata); ok {
			listing.Now = now
		}
		for _, o := range page.Contents {
			e := backend.Entry{Name: aws.ToString(o.Key), Size: aws.ToInt64(o.Size), Time: aws.ToTime(o.LastModified)}
			e.Version = fmt.Sprint(aws.ToString(o.ETag), e.Time.UnixNano())
			if err := listing.AddObject(f.Prefix, e); err != nil {
				return listing, err
			}
		}
		for _, p := range page.CommonPrefixes {
			listing.AddFolder(f.Prefix, aws.ToString(p.Prefix))
		}
		next := aws.ToString(page.NextContinuationToken)
		if !aws.ToBool(page.IsTruncated) {
			return listing, nil
		} else if next == "" || next == aws.ToString(in.ContinuationToken) {
			return listing, backend.ErrNoNextPage
		}
		in.ContinuationToken = &next
	}
}

func (f Folder) head(ctx context.Context, name string) (*s3.HeadObjectOutput, error) {
	return request(ctx, f, toDownload, (*s3.Client).HeadObject,
		&s3.HeadObjectInput{Bucket: &f.Bucket, Key: aws.String(f.Prefix + name)})
}

// Delete implements backend.Folder. It compares the time, to the second, in a request of its own.
// If-Match would not do: a file that is uploaded again with the same content keeps its ETag.
func (f Folder) Delete(ctx context.Context, e backend.Entry) error {
	key := aws.String(f.Prefix + e.Name)
	if e.Version != "" {
		head, err := f.head(ctx, e.Name)
		if err != nil {
			return backend.IgnoreNotFound(err)
		} else if aws.ToTime(head.LastModified).Unix() > e.Time.Unix() {
			return backend.ErrChanged
		}
	}
	_, err := request(ctx, f, toDelete, (*s3.Client).DeleteObject, &s3.DeleteObjectInput{Bucket: &f.Bucket, Key: key})
	return backend.IgnoreNotFound(err)
}

// Copy implements backend.Folder.
func (f Folder) Copy(ctx context.Context, from backend.Entry, to string) error {
	err := f.copy(ctx, from, to)
	refused, _ := errors.AsType[backend.StatusError](err)
	if refused.Status != http.StatusBadRequest { // which is what some stores say of a missing source
		return err
	}
	if _, missing := f.head(ctx, from.Name); errors.Is(missing, backend.ErrNotFound) {
		return missing
	}
	return err
}

func (f Folder) copy(ctx context.Context, from backend.Entry, to string) error {
	source := url.QueryEscape(f.Bucket + "/" + f.Prefix + from.Name)
	source = strings.NewReplacer("+", "%20", "%2F", "/").Replace(source)
	key := aws.String(f.Prefix + to)
	if from.Size <= f.PartSize {
		_, err := request(ctx, f, toCopy, (*s3.Client).CopyObject,
			&s3.CopyObjectInput{Bucket: &f.Bucket, Key: key, CopySource: &source})
		return err
	}
	upload, err := request(ctx, f, toCopy, (*s3.Client).CreateMultipartUpload,
		&s3.CreateMultipartUploadInput{Bucket: &f.Bucket, Key: key})
	if err != nil {
		return err
	}
	err = f.copyParts(ctx, source, from.Size, key, upload.UploadId)
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
		defer cancel()
		_, _ = request(ctx, f, toUpload, (*s3.Client).AbortMultipartUpload, // the first error is the one to report
			&s3.AbortMultipartUploadInput{Bucket: &f.Bucket, Key: key, UploadId: upload.UploadId})
	}
	return err
}

func (f Folder) copyParts(ctx context.Context, source string, size int64, key, uploadID *string) error {
	var parts []types.CompletedPart
	for offset := int64(0); offset < size; offset += f.PartSize {
		number := aws.Int32(int32(len(parts) + 1))
		span := backend.Range{Offset: offset, Length: min(f.PartSize, size-offset)}
		part, err := request(ctx, f, toCopy, (*s3.Client).UploadPartCopy, &s3.UploadPartCopyInput{
			Bucket: &f.Bucket, Key: key, UploadId: uploadID, PartNumber: number,
			CopySource: &source, CopySourceRange: aws.String(span.Header()),
		})
		if err != nil {
			return err
		} else if part.CopyPartResult == nil {
			return errors.New("the server gave no ETag for a part")
		}
		parts = append(parts, types.CompletedPart{PartNumber: number, ETag: part.CopyPartResult.ETag})
	}
	_, err := request(ctx, f, toCopy, (*s3.Client).CompleteMultipartUpload, &s3.CompleteMultipartUploadInput{
		Bucket: &f.Bucket, Key: key, UploadId: uploadID, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
	})
	return err
}
