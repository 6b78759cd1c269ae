package backend

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// Header is the Range header for r, or "" for the whole object.
func (r Range) Header() string {
	switch {
	case r.Whole():
		return ""
	case r.Length == 0:
		return fmt.Sprintf("bytes=%d-", r.Offset)
	default:
		return fmt.Sprintf("bytes=%d-%d", r.Offset, r.Offset+r.Length-1)
	}
}

// ErrBadRange reports a partial reply that holds other bytes than those asked for.
var ErrBadRange = errors.New("the server sent another range than the one asked for")

// ReadReply turns the reply of any HTTP backend into a Part, or closes it.
func ReadReply(resp *http.Response, want Range, version string) (part *Part, err error) {
	defer func() {
		if err != nil {
			_ = resp.Body.Close()
		}
	}()
	part = &Part{
		Size:            resp.ContentLength,
		Version:         version,
		Parallel:        !strings.EqualFold(resp.Header.Get("Accept-Ranges"), "none"),
		Status:          StatusText(resp.StatusCode),
		ContentType:     resp.Header.Get("Content-Type"),
		ContentEncoding: resp.Header.Get("Content-Encoding"),
	}
	switch resp.StatusCode {
	case http.StatusOK, http.StatusNonAuthoritativeInfo:
	case http.StatusPartialContent:
		var ok bool
		part.Size, ok = checkContentRange(resp.Header.Get("Content-Range"), want)
		if !ok {
			return nil, ErrBadRange
		}
		part.Ranged = true
	default:
		return nil, Refusal(resp, "", want)
	}
	if want.Version != "" && version != want.Version { // not every server checks preconditions
		return nil, ErrChanged
	}
	part.Body = body{close: resp.Body.Close, read: func(p []byte) (int, error) {
		n, err := resp.Body.Read(p)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			err = ErrCut
		}
		if err != nil && err != io.EOF {
			err = Transient{Err: err}
		}
		return n, err
	}}
	return part, nil
}

// ErrCut reports a body that ended early.
var ErrCut = errors.New("the connection closed before the end of the object")

// checkContentRange returns the object's size, and whether the header is for want.
func checkContentRange(header string, want Range) (size int64, ok bool) {
	span, total, _ := strings.Cut(header, "/")
	var first, last int64
	if _, err := fmt.Sscanf(span, "bytes %d-%d", &first, &last); err != nil || first != want.Offset {
		return 0, false
	}
	size, err := strconv.ParseInt(total, 10, 64)
	if err != nil {
		size = -1
	}
	if want.Length > 0 && (size < 0 || want.Offset+want.Length <= size) {
		return size, last == want.Offset+want.Length-1
	}
	return size, last == size-1
}
