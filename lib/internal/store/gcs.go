package store

import (
	"cmp"
	"context"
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
)

const (
	gcsReadScope  = "https://www.googleapis.com/auth/devstorage.read_only"
	gcsWriteScope = "https://www.googleapis.com/auth/devstorage.read_write"
)

// gcsStore is the backend for gs://, on the JSON API.
type gcsStore struct {
	client         *http.Client
	endpoint       string
	emulated       bool // an emulator gets no credentials
	reader, writer googleTokens
}

// googleTokens finds the credentials for one scope, once.
type googleTokens func() (oauth2.TokenSource, error)

func newGCSStore(transport http.RoundTripper) *gcsStore {
	s := &gcsStore{client: &http.Client{Transport: transport}, endpoint: "https://storage.googleapis.com"}
	if host := os.Getenv("STORAGE_EMULATOR_HOST"); host != "" {
		if !strings.Contains(host, "://") {
			host = "http://" + host
		}
		s.endpoint, s.emulated = strings.TrimSuffix(strings.TrimRight(host, "/"), "/storage/v1"), true
	}
	s.reader, s.writer = newGoogleTokens(gcsReadScope), newGoogleTokens(gcsWriteScope)
	return s
}

func newGoogleTokens(scope string) googleTokens {
	return sync.OnceValues(func() (oauth2.TokenSource, error) {
		// The token source keeps this context for every refresh, so it is not a request's.
		ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: 30 * time.Second})
		return google.DefaultTokenSource(ctx, scope)
	})
}

func (s *gcsStore) authorize(req *http.Request, tokens googleTokens) error {
	if s.emulated {
		return nil
	}
	token, err := await(req.Context(), tokens.token)
	if err == nil {
		token.SetAuthHeader(req)
	}
	return err
}

type gcsObject struct {
	store                    *gcsStore
	bucket, name, generation string
}

func (s *gcsStore) object(l location) (Object, error) {
	bucket, name, err := l.bucketAndKey("gs")
	return gcsObject{s, bucket, name, l.param("generation")}, err
}

func (o gcsObject) Open(ctx context.Context, want Range) (*Part, error) {
	query := url.Values{"alt": {"media"}}
	if generation := cmp.Or(want.Version, o.generation); generation != "" {
		query.Set("generation", generation)
	}
	target := fmt.Sprintf("%s/download/storage/v1/b/%s/o/%s?%s", o.store.endpoint, o.bucket, escapeName(o.name), query.Encode())
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, errors.New("STORAGE_EMULATOR_HOST is not a host and port, or a URL")
	}
	req.Header.Set("User-Agent", "stretcher")
	req.Header.Set("Accept-Encoding", "gzip") // or GCS decodes an object that is stored as gzip
	if !want.whole() {
		req.Header.Set("Range", want.rangeHeader())
	}
	if err := o.store.authorize(req, o.store.reader); err != nil {
		return nil, err
	}
	resp, err := o.store.client.Do(req)
	if err != nil {
		return nil, connectionError(err)
	}
	part, err := readReply(resp, want, resp.Header.Get("X-Goog-Generation"))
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
		cause := refusal(refused.Response, refused.ErrorCode, Range{})
		err = errors.New("get a Google access token: " + cause.Error())
		if t, ok := errors.AsType[transient](cause); ok {
			return nil, transient{err, t.after}
		}
		return nil, hint.With(err, "check that the key or login is still valid, and this host's clock")
	}
	return nil, transient{error: fmt.Errorf("get a Google access token: %w", err)}
}
