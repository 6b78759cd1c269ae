// Package gcs is the backend for gs:// URLs, on the JSON API.
package gcs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/store/backend"
	"github.com/stretcher/stretcher/lib/internal/store/location"
)

const (
	readScope  = "https://www.googleapis.com/auth/devstorage.read_only"
	writeScope = "https://www.googleapis.com/auth/devstorage.read_write"
	// platformScope covers the IAM API too. The account's roles still limit what a token can do.
	platformScope = "https://www.googleapis.com/auth/cloud-platform"
)

// Store is a client of GCS, or of the emulator that STORAGE_EMULATOR_HOST names.
type Store struct {
	client         *http.Client
	endpoint       string
	Emulated       bool // an emulator gets no credentials
	reader, writer googleTokens
}

// googleTokens finds the credentials for one scope, once.
type googleTokens func() (oauth2.TokenSource, error)

// New returns a store that looks for credentials when it is first used.
func New(transport http.RoundTripper) *Store {
	s := &Store{client: &http.Client{Transport: transport}, endpoint: "https://storage.googleapis.com"}
	if host := os.Getenv("STORAGE_EMULATOR_HOST"); host != "" {
		if !strings.Contains(host, "://") {
			host = "http://" + host
		}
		s.endpoint, s.Emulated = strings.TrimSuffix(strings.TrimRight(host, "/"), "/storage/v1"), true
	}
	s.reader, s.writer = newGoogleTokens(readScope), newGoogleTokens(writeScope)
	return s
}

func newGoogleTokens(scope string) googleTokens {
	return sync.OnceValues(func() (oauth2.TokenSource, error) {
		// The token source keeps this context for every refresh, so it is not a request's.
		ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: 30 * time.Second})
		found, err := google.FindDefaultCredentials(ctx, scope)
		if err != nil {
			return nil, err
		}
		if impersonates(found) {
			// The library gives the same scope to the source account, which has to call the IAM API.
			return google.DefaultTokenSource(ctx, platformScope)
		}
		return found.TokenSource, nil
	})
}

func impersonates(credentials *google.Credentials) bool {
	var file struct{ Type string }
	return json.Unmarshal(credentials.JSON, &file) == nil && file.Type == "impersonated_service_account"
}

func (s *Store) authorize(req *http.Request, tokens googleTokens) error {
	if s.Emulated {
		return nil
	}
	token, err := await(req.Context(), tokens.token)
	if err == nil {
		token.SetAuthHeader(req)
	}
	return err
}

// Object is a name in a bucket.
type Object struct {
	store                    *Store
	bucket, name, generation string
}

// Object returns the object at a gs URL.
func (s *Store) Object(l location.Location) (backend.Object, error) {
	bucket, name, err := l.BucketAndKey()
	return Object{s, bucket, name, l.Param("generation")}, err
}

// Open implements backend.Object.
func (o Object) Open(ctx context.Context, want backend.Range) (*backend.Part, error) {
	query := url.Values{"alt": {"media"}}
	if generation := cmp.Or(want.Version, o.generation); generation != "" {
		query.Set("generation", generation)
	}
	target := fmt.Sprintf("%s/download/storage/v1/b/%s/o/%s?%s", o.store.endpoint, o.bucket, escapeName(o.name),
		query.Encode())
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, errors.New("STORAGE_EMULATOR_HOST is not a host and port, or a URL")
	}
	req.Header.Set("User-Agent", "stretcher")
	req.Header.Set("Accept-Encoding", "gzip") // or GCS decodes an object that is stored as gzip
	if !want.Whole() {
		req.Header.Set("Range", want.Header())
	}
	if err := o.store.authorize(req, o.store.reader); err != nil {
		return nil, err
	}
	resp, err := o.store.client.Do(req)
	if err != nil {
		return nil, backend.ConnectionError(err)
	}
	part, err := backend.ReadReply(resp, want, resp.Header.Get("X-Goog-Generation"))
	if resp.StatusCode == http.StatusForbidden {
		err = hint.With(err, "the account needs storage.objects.get on the bucket")
	}
	return part, err
}

// escapeName escapes a + as well, which some servers read as a space.
func escapeName(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "+", "%20") }

func (find googleTokens) token() (*oauth2.Token, error) {
	tokens, err := find()
	if err != nil {
		return nil, hint.With(fmt.Errorf("find Google credentials: %w", err),
			"set GOOGLE_APPLICATION_CREDENTIALS, or give the host a service account")
	}
	token, err := tokens.Token()
	if err == nil {
		return token, nil
	}
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refused.Response != nil {
		// Only the text is kept: a 404 here says nothing about the object.
		cause := backend.Refusal(refused.Response, refused.ErrorCode, backend.Range{})
		err = errors.New("get a Google access token: " + cause.Error())
		if t, ok := errors.AsType[backend.Transient](cause); ok {
			return nil, backend.Transient{Err: err, After: t.After}
		}
		return nil, hint.With(err, "check that the key or login is still valid, and this host's clock")
	}
	// The library reports a refused impersonation or token exchange only as text, with the reply's body.
	var status int
	if _, failed := fmt.Sscanf(err.Error(), "oauth2/google: status code %d:", &status); failed == nil {
		err = errors.New("get a Google access token: " + backend.StatusText(status))
		if _, ok := errors.AsType[backend.Transient](
			backend.Refusal(&http.Response{StatusCode: status}, "", backend.Range{})); ok {
			return nil, backend.Transient{Err: err}
		}
		return nil, hint.With(err, "check the credentials file; to impersonate a service account, "+
			"the source account needs iam.serviceAccounts.getAccessToken on it")
	}
	return nil, backend.Transient{Err: fmt.Errorf("get a Google access token: %w", err)}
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
