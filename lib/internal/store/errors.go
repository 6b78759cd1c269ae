package store

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

var (
	// ErrNotFound matches the error for an object, or a bucket, that does not exist.
	ErrNotFound = errors.New("not found")
	// ErrChanged reports that the version asked for has been replaced.
	ErrChanged = errors.New("the object changed during the download")
)

// transient marks an error that another try may not meet.
type transient struct {
	error
	after time.Duration // the wait that the server asked for
}

func (t transient) Unwrap() error { return t.error }

// statusError is a reply other than the object. Its body is never shown: error
// pages repeat the request, signature included.
type statusError struct {
	status int
	code   string // the service's own name for the error, if any
}

func (e statusError) Error() string {
	if e.code == "" {
		return statusText(e.status)
	}
	return statusText(e.status) + " (" + e.code + ")"
}

func (e statusError) Is(target error) bool {
	return target == ErrNotFound && (e.status == http.StatusNotFound || e.status == http.StatusGone)
}

func statusText(status int) string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
}

// refusal is the error for a reply that does not carry the range asked for.
func refusal(resp *http.Response, code string, want Range) error {
	err := statusError{resp.StatusCode, code}
	switch status := resp.StatusCode; {
	case want.Version != "" && (status == http.StatusPreconditionFailed ||
		status == http.StatusRequestedRangeNotSatisfiable || errors.Is(err, ErrNotFound)):
		return ErrChanged
	case status >= 500, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout, code == "RequestTimeout":
		return transient{err, retryAfter(resp.Header)}
	default:
		return err
	}
}

func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	at, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if now, err := http.ParseTime(header.Get("Date")); err == nil {
		return at.Sub(now) // by the server's clock, which may differ from ours
	}
	return time.Until(at)
}

// connectionError is the error for a request that got no reply.
func connectionError(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err // the outer error prints the whole URL
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return hint.With(err, "for a private CA, set SSL_CERT_FILE to its certificate (AWS_CA_BUNDLE for S3)")
	}
	if strings.HasPrefix(err.Error(), "failed to parse Location header") {
		return errBadRedirect // net/http quotes the target, which may be signed
	}
	if errors.Is(err, errBadRedirect) || errors.Is(err, errRedirectLoop) || errors.Is(err, http.ErrSchemeMismatch) {
		return err
	}
	return transient{error: err}
}
