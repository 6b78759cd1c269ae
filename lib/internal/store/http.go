package store

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

const maxRedirects = 10

var (
	errBadRedirect  = errors.New("redirected to something other than an http(s) URL")
	errRedirectLoop = errors.New("too many redirects")
)

// web is the backend for http:// and https://.
type web struct {
	transport http.RoundTripper
	headers   http.Header
}

type webObject struct {
	*web
	url *url.URL
}

func (w *web) object(raw string) (Object, error) {
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" {
		// The parser's own error quotes parts of the URL, which may be a password.
		return nil, hint.With(errors.New("malformed URL"), "check the host and port, and percent-encode special characters")
	}
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20")
	return webObject{w, u}, nil
}

func (o webObject) Open(ctx context.Context, want Range) (*Part, error) {
	req, err := o.request(ctx, want)
	if err != nil {
		return nil, err
	}
	resp, err := (&http.Client{Transport: o.transport, CheckRedirect: o.redirect}).Do(req)
	if err != nil {
		return nil, connectionError(err)
	}
	part, err := readReply(resp, want, validator(resp.Header))
	if resp.StatusCode == http.StatusUnauthorized {
		err = hint.With(err, "give credentials with --header, or as user:password@ in the URL")
	}
	return part, err
}

func (o webObject) request(ctx context.Context, want Range) (*http.Request, error) {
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
	maps.Copy(req.Header, o.headers)
	if host := o.headers.Get("Host"); host != "" {
		req.Host = host
	}
	if !want.whole() {
		req.Header.Set("Range", want.rangeHeader())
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
func (o webObject) redirect(req *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return errRedirectLoop
	}
	if req.URL.Scheme != "http" && req.URL.Scheme != "https" {
		return errBadRedirect
	}
	if o.headers.Get("Referer") == "" {
		req.Header.Del("Referer")
	}
	stayed := sameServer(via[len(via)-1].URL, req.URL)
	for i := 1; i < len(via); i++ {
		stayed = stayed && sameServer(via[i-1].URL, via[i].URL)
	}
	if !stayed {
		req.Header.Del("Authorization")
		for name := range o.headers {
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
