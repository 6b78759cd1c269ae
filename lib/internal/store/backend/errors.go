package backend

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
	// ErrBadRedirect reports a redirect that cannot be followed.
	ErrBadRedirect = errors.New("redirected to something other than an http(s) URL")
	// ErrRedirectLoop reports a chain of redirects that does not end.
	ErrRedirectLoop = errors.New("too many redirects")
)

// Transient marks an error that is worth a retry.
type Transient struct {
	Err   error
	After time.Duration // the wait that the server asked for
}

func (t Transient) Error() string { return t.Err.Error() }
func (t Transient) Unwrap() error { return t.Err }

// StatusError is a reply other than the object. Its body is never shown: error
// pages repeat the request, signature included.
type StatusError struct {
	Status int
	Code   string // the service's own name for the error, if any
}

func (e StatusError) Error() string {
	if e.Code == "" {
		return StatusText(e.Status)
	}
	return StatusText(e.Status) + " (" + e.Code + ")"
}

func (e StatusError) Is(target error) bool {
	return target == ErrNotFound && (e.Status == http.StatusNotFound || e.Status == http.StatusGone)
}

// StatusText words a status, as in "HTTP 404 Not Found".
func StatusText(status int) string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
}

// Refusal is the error for a reply that does not carry the range asked for.
func Refusal(resp *http.Response, code string, want Range) error {
	err := StatusError{resp.StatusCode, code}
	switch status := resp.StatusCode; {
	case want.Version != "" && (status == http.StatusPreconditionFailed ||
		status == http.StatusRequestedRangeNotSatisfiable || errors.Is(err, ErrNotFound)):
		return ErrChanged
	case status >= 500, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout,
		code == "RequestTimeout":
		return Transient{Err: err, After: retryAfter(resp.Header)}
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

// ConnectionError is the error for a request that got no reply.
func ConnectionError(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err // the outer error prints the whole URL
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return hint.With(err, "for a private CA, set SSL_CERT_FILE to its certificate (AWS_CA_BUNDLE for S3)")
	}
	if strings.HasPrefix(err.Error(), "failed to parse Location header") {
		return ErrBadRedirect // net/http quotes the target, which may be signed
	}
	if errors.Is(err, ErrBadRedirect) || errors.Is(err, ErrRedirectLoop) || errors.Is(err, http.ErrSchemeMismatch) {
		return err
	}
	return Transient{Err: err}
}
