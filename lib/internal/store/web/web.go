// Package web is the backend for http:// and https:// URLs.
package web

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/store/backend"
	"github.com/stretcher/stretcher/lib/internal/store/location"
)

const maxRedirects = 10

// Store is a client of any HTTP server.
type Store struct {
	Transport *http.Transport
	Headers   http.Header // sent only to the server that a URL names
}

// Object is a URL on an HTTP server.
type Object struct {
	store *Store
	url   *url.URL
}

// Object returns the object at an http or https URL.
func (s *Store) Object(l location.Location) (backend.Object, error) {
	u, err := l.HTTP()
	return Object{s, u}, err
}

// Open implements backend.Object.
func (o Object) Open(ctx context.Context, want backend.Range) (*backend.Part, error) {
	req, err := o.request(ctx, want)
	if err != nil {
		return nil, err
	}
	resp, err := (&http.Client{Transport: o.store.Transport, CheckRedirect: o.redirect}).Do(req)
	if err != nil {
		return nil, backend.ConnectionError(err)
	}
	part, err := backend.ReadReply(resp, want, validator(resp.Header))
	if resp.StatusCode == http.StatusUnauthorized {
		err = hint.With(err, "give credentials with --header, or as user:password@ in the URL")
	}
	return part, err
}

func (o Object) request(ctx context.Context, want backend.Range) (*http.Request, error) {
	bare := *o.url
	bare.User = nil
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, bare.String(), nil)
	if err != nil {
		return nil, errors.New("malformed URL")
	}
	req.Header.Set("User-Agent", "stretcher")
	req.Header.Set("Accept-Encoding", "identity")
	if user := o.url.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	maps.Copy(req.Header, o.store.Headers)
	if host := o.store.Headers.Get("Host"); host != "" {
		req.Host = host
	}
	if !want.Whole() {
		req.Header.Set("Range", want.Header())
	}
	if _, err := http.ParseTime(want.Version); err == nil {
		req.Header.Set("If-Unmodified-Since", want.Version)
	} else if want.Version != "" {
		req.Header.Set("If-Match", want.Version)
	}
	return req, nil
}

// redirect keeps credentials with the server that the URL names. net/http alone
// would send custom headers anywhere, and the signed query as the Referer.
func (o Object) redirect(req *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return backend.ErrRedirectLoop
	}
	if req.URL.Scheme != "http" && req.URL.Scheme != "https" {
		return backend.ErrBadRedirect
	}
	if o.store.Headers.Get("Referer") == "" {
		req.Header.Del("Referer")
	}
	stayed := sameServer(via[len(via)-1].URL, req.URL)
	for i := 1; i < len(via); i++ {
		stayed = stayed && sameServer(via[i-1].URL, via[i].URL)
	}
	if !stayed {
		req.Header.Del("Authorization")
		for name := range o.store.Headers {
			req.Header.Del(name)
		}
	}
	return nil
}

// sameServer allows one change only: from http to https on their usual ports.
func sameServer(from, to *url.URL) bool {
	a, b := endpoint(from), endpoint(to)
	return strings.EqualFold(from.Hostname(), to.Hostname()) && (a == b || a == "http:80" && b == "https:443")
}

func endpoint(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Scheme + ":" + u.Port()
	case u.Scheme == "https":
		return "https:443"
	default:
		return "http:80"
	}
}

// validator returns what a later request can be pinned to. A weak ETag never satisfies If-Match.
func validator(header http.Header) string {
	if etag := header.Get("ETag"); strings.HasPrefix(etag, `"`) {
		return etag
	}
	if _, err := http.ParseTime(header.Get("Last-Modified")); err == nil {
		return header.Get("Last-Modified")
	}
	return ""
}
