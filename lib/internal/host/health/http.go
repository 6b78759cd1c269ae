package health

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/job"
)

const (
	// hangLimit bounds one probe. A service that is starting may accept a connection and never answer.
	hangLimit    = 10 * time.Second
	maxRedirects = 10
)

// endpoint is the service that a health check's URL names.
type endpoint struct {
	shown    string // the URL without its secrets
	url      *url.URL
	socket   string // the path of a Unix socket, or ""
	headers  http.Header
	insecure bool

	warnf  func(format string, args ...any)
	warned sync.Once
}

// HTTP passes on a 2xx status, after redirects. The check is that of a valid manifest, where a socket
// is written unix://SOCKET:PATH. The first redirect to another host is reported through warnf.
func HTTP(check job.Health, warnf func(format string, args ...any)) Probe {
	e := &endpoint{shown: redact.URL(check.URL), headers: http.Header{}, insecure: check.Insecure, warnf: warnf}
	for name, value := range check.Headers.All() {
		e.headers.Set(name, value)
	}
	address := check.URL
	if rest, ok := strings.CutPrefix(address, "unix://"); ok {
		socket, path, _ := strings.Cut(rest, ":")
		e.socket, address = socket, "http://localhost"+path
	}
	var err error
	e.url, err = url.Parse(address)
	if err != nil {
		return func(context.Context) error { return fmt.Errorf("GET %s: not a valid URL", e.shown) }
	}
	return e.probe
}

// probe follows redirects itself, since http.Client would take most headers, and a Referer, to any host.
func (e *endpoint) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, hangLimit, errNoAnswer)
	defer cancel()
	action, target, own := "GET "+e.shown, e.url, true
	for range maxRedirects {
		next, err := e.get(ctx, target, own)
		if err != nil {
			return fmt.Errorf("%s: %w", action, err)
		}
		if next == nil {
			return nil
		}
		next.Fragment = ""
		shown := redact.URL(next.String())
		action, target = "GET "+e.shown+": redirected to "+shown, next
		if own && e.namesHostHeader(next) {
			target.Host, target.User = e.url.Host, e.url.User
		}
		own = own && e.isOwn(target)
		if !own {
			e.warned.Do(func() {
				e.warnf("health check: %s redirects to another host, whose answer says nothing about this one: %s",
					e.shown, shown)
			})
		}
	}
	return fmt.Errorf("%s: stopped after %d redirects", action, maxRedirects)
}

// namesHostHeader reports whether the service has built u from the Host header, and so means itself.
func (e *endpoint) namesHostHeader(u *url.URL) bool {
	return u.Scheme == e.url.Scheme && strings.EqualFold(u.Host, e.headers.Get("Host"))
}

// isOwn reports whether u is on the endpoint's host, or is served by its socket.
func (e *endpoint) isOwn(u *url.URL) bool {
	if e.socket != "" {
		return u.Scheme == e.url.Scheme && strings.EqualFold(u.Host, e.url.Host)
	}
	return strings.EqualFold(u.Hostname(), e.url.Hostname())
}

// get makes one request, and returns where it is redirected to, or nil for a pass.
// The headers, the socket and insecure apply only to the endpoint's own host.
func (e *endpoint) get(ctx context.Context, target *url.URL, own bool) (*url.URL, error) {
	request := &http.Request{Method: http.MethodGet, URL: target, Header: http.Header{}}
	// No proxy, and a new connection each time: an old one may still be served by the old process.
	transport := &http.Transport{DisableKeepAlives: true}
	if own {
		request.Header, request.Host = e.headers.Clone(), e.headers.Get("Host")
		transport.TLSClientConfig = &tls.Config{
			ServerName: (&url.URL{Host: request.Host}).Hostname(), InsecureSkipVerify: e.insecure,
		}
	}
	if own && e.socket != "" {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", e.socket)
		}
	}
	var next *url.URL
	client := http.Client{Transport: transport, CheckRedirect: func(r *http.Request, _ []*http.Request) error {
		next = r.URL
		return http.ErrUseLastResponse
	}}
	response, err := client.Do(request.WithContext(ctx))
	if err != nil {
		return nil, explain(ctx, err, own)
	}
	_ = response.Body.Close()
	if next == nil && response.StatusCode/100 != 2 {
		return nil, errors.New(response.Status)
	}
	return next, nil
}

// explain returns why a request has failed, without the URL that http.Client adds.
func explain(ctx context.Context, err error, own bool) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok && own {
		return hint.With(err, "give the certificate's name as Host in health.headers, or set health.insecure: true")
	}
	return err
}
