package web

import (
	"context"
	"net/http"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/store/backend"
)

// Upload stores a file with one PUT.
func Upload(ctx context.Context, o Object, u *backend.Upload) error {
	redirect := func(req *http.Request, via []*http.Request) error {
		if req.Method != http.MethodPut { // net/http goes on with a GET, whose 200 would pass for success
			return http.ErrUseLastResponse
		}
		return o.redirect(req, via)
	}
	client := &http.Client{Transport: o.store.Transport, CheckRedirect: redirect}
	return u.Request(ctx, u.Size, func(ctx context.Context, a *backend.Attempt) error {
		req, err := o.request(ctx, backend.Range{})
		if err != nil {
			return err
		}
		a.AsPut(req, 0)
		req.Header.Del("Content-Encoding")
		for name, value := range map[string]string{"Content-Type": u.ContentType, "Cache-Control": u.CacheControl} {
			if value != "" && req.Header.Get(name) == "" {
				req.Header.Set(name, value)
			}
		}
		resp, err := client.Do(req)
		if err != nil {
			return backend.ConnectionError(err)
		}
		_ = resp.Body.Close()
		return putError(resp)
	})
}

func putError(resp *http.Response) error {
	err := backend.Refusal(resp, "", backend.Range{})
	switch status := resp.StatusCode; {
	case status/100 == 2:
		return nil
	case status/100 == 3:
		return hint.With(err, "only a 307 or 308 redirect repeats a PUT; give the final URL")
	case status == http.StatusUnauthorized:
		return hint.With(err, "give credentials with --header, or as user:password@ in the URL")
	case status == http.StatusMethodNotAllowed, status == http.StatusNotImplemented:
		return hint.With(backend.StatusError{Status: status}, "the server must accept PUT at this path")
	case status == http.StatusConflict:
		return hint.With(err, "a WebDAV server needs the directory to exist")
	default:
		return err
	}
}
