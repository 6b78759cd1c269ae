// Package s3 is the backend for s3:// URLs.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithylog "github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/store/backend"
	"github.com/stretcher/stretcher/lib/internal/store/location"
)

// Store is a client of S3, shared by all objects.
type Store struct {
	client func() (*s3.Client, error)

	mu      sync.Mutex
	regions map[string]string // of the buckets that were found in another region
}

// New returns a store that loads the AWS configuration when it is first used.
func New(pathStyle bool) *Store {
	return &Store{regions: map[string]string{}, client: sync.OnceValues(func() (*s3.Client, error) {
		// Any region will do for a start, because a bucket says where it really is.
		cfg, err := config.LoadDefaultConfig(context.Background(),
			config.WithDefaultRegion("us-east-1"), config.WithLogger(smithylog.Nop{}))
		if err != nil {
			return nil, fmt.Errorf("load the AWS configuration: %w", err)
		}
		return s3.NewFromConfig(cfg, func(o *s3.Options) {
			o.UsePathStyle = pathStyle
			if client, ok := o.HTTPClient.(*awshttp.BuildableClient); ok {
				o.HTTPClient = client.WithTransportOptions(backend.SeparateConnections)
			}
			o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
			o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
			// Many other stores refuse the CRC that the SDK adds to an upload, or the framing that carries it.
			if o.BaseEndpoint != nil && !choosesChecksums(cfg) {
				o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
			}
		}), nil
	})}
}

// choosesChecksums reports whether the environment or the profile says when uploads get a checksum.
func choosesChecksums(cfg aws.Config) bool {
	for _, from := range cfg.ConfigSources {
		env, _ := from.(config.EnvConfig)
		profile, _ := from.(config.SharedConfig)
		setting := cmp.Or(env.RequestChecksumCalculation, profile.RequestChecksumCalculation)
		if setting != aws.RequestChecksumCalculationUnset {
			return true
		}
	}
	return false
}

// Object is a key in a bucket.
type Object struct {
	store                  *Store
	bucket, key, versionID string
}

// Object returns the object at an s3 URL.
func (s *Store) Object(l location.Location) (backend.Object, error) {
	bucket, key, err := l.BucketAndKey()
	return Object{s, bucket, key, l.Param("versionId")}, err
}

// Open implements backend.Object.
func (o Object) Open(ctx context.Context, want backend.Range) (*backend.Part, error) {
	client, err := o.store.ready(ctx)
	if err != nil {
		return nil, err
	}
	out, err := o.get(ctx, client, want)
	if err != nil {
		return nil, s3Error(err, client.Options(), want, toDownload)
	}
	raw, ok := awsmiddleware.GetRawResponse(out.ResultMetadata).(*smithyhttp.Response)
	if !ok {
		_ = out.Body.Close()
		return nil, errors.New("the AWS SDK gave no HTTP response")
	}
	resp := *raw.Response
	resp.Body = out.Body
	return backend.ReadReply(&resp, want, aws.ToString(out.ETag))
}

// ready returns the client, once it has credentials.
func (s *Store) ready(ctx context.Context) (*s3.Client, error) {
	client, err := s.client()
	if err != nil {
		return nil, err
	}
	// Fetched separately, so that a 404 from a credential service is not read as a missing object.
	if provider := client.Options().Credentials; provider != nil {
		if _, err := provider.Retrieve(ctx); err != nil {
			return nil, awsCredentialsError(err)
		}
	}
	return client, nil
}

func (o Object) get(ctx context.Context, client *s3.Client, want backend.Range) (out *s3.GetObjectOutput, err error) {
	input := &s3.GetObjectInput{
		Bucket: &o.bucket, Key: &o.key, VersionId: optional(o.versionID),
		Range: optional(want.Header()), IfMatch: optional(want.Version),
	}
	err = o.inRegion(client, func(region func(*s3.Options)) error {
		out, err = client.GetObject(ctx, input, region)
		return err
	})
	return out, err
}

// inRegion follows a bucket to its region, which the SDK does not do.
func (o Object) inRegion(client *s3.Client, call func(region func(*s3.Options)) error) error {
	o.store.mu.Lock()
	region, moved := o.store.regions[o.bucket]
	o.store.mu.Unlock()
	if !moved {
		region = client.Options().Region
	}
	setRegion := func(options *s3.Options) { options.Region = region }

	err := call(setRegion)
	resp := s3Response(err)
	if resp == nil || resp.StatusCode != http.StatusMovedPermanently && resp.StatusCode != http.StatusBadRequest {
		return err
	}
	actual := resp.Header.Get("X-Amz-Bucket-Region")
	if actual == "" || actual == region {
		return err
	}
	region = actual
	o.store.mu.Lock()
	o.store.regions[o.bucket] = region
	o.store.mu.Unlock()
	return call(setRegion)
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// s3Response returns the reply behind an SDK error, or nil if none came.
func s3Response(err error) *http.Response {
	e, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if ok && e.Response != nil && e.Response.Response != nil && e.Response.StatusCode != 0 {
		return e.Response.Response
	}
	return nil
}

// permissions are the hints for a request that is denied: by S3 itself, or by KMS on its behalf.
type permissions struct{ s3, kms string }

var (
	toDownload = permissions{
		s3: "check the key, s3:GetObject and, with SSE-KMS, kms:Decrypt; " +
			"without s3:ListBucket, S3 also says this of a key that does not exist",
		kms: "the object is encrypted with SSE-KMS: the account needs kms:Decrypt on its KMS key",
	}
	toUpload = permissions{
		s3: "the account needs s3:PutObject and s3:AbortMultipartUpload on the key and, " +
			"with SSE-KMS, kms:GenerateDataKey and kms:Decrypt",
		kms: "the bucket encrypts with SSE-KMS: the account needs kms:GenerateDataKey and kms:Decrypt on its KMS key",
	}
)

// kmsAction finds an action such as kms:Decrypt in the message of a refusal.
var kmsAction = regexp.MustCompile(`\bkms:[A-Z]`)

func s3Error(err error, options s3.Options, want backend.Range, needs permissions) error {
	if resp := s3Response(err); resp != nil && resp.StatusCode >= 300 {
		var code, message string
		if e, ok := errors.AsType[smithy.APIError](err); ok {
			code, message = e.ErrorCode(), e.ErrorMessage()
		}
		err = backend.Refusal(resp, code, want)
		switch {
		case code == "AccessDenied" && kmsAction.MatchString(message), code == "KMS.AccessDeniedException":
			return hint.With(err, "%s", needs.kms)
		case code == "AccessDenied":
			return hint.With(err, "%s", needs.s3)
		case strings.HasPrefix(code, "KMS.") && code != "KMS.ThrottlingException":
			return hint.With(err, "check that the KMS key exists, is enabled, and is in the bucket's region")
		case code == "RequestTimeTooSkewed":
			return hint.With(err, "set this host's clock")
		}
		return err
	}
	send, ok := errors.AsType[*smithyhttp.RequestSendError](err)
	if !ok {
		return err
	}
	err = backend.ConnectionError(send.Err)
	if _, ok := errors.AsType[*net.DNSError](err); ok && options.BaseEndpoint != nil && !options.UsePathStyle {
		return hint.With(err, "a custom endpoint usually needs --s3-path-style")
	}
	return err
}

func awsCredentialsError(cause error) error {
	err := hint.With(fmt.Errorf("find AWS credentials: %w", cause),
		"set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or give the host a role")
	_, unreachable := errors.AsType[*smithyhttp.RequestSendError](cause)
	resp := s3Response(cause)
	if unreachable || resp != nil && (resp.StatusCode >= 500 || resp.StatusCode == http.StatusTooManyRequests) {
		return backend.Transient{Err: err}
	}
	return err
}
