package store

import (
	"errors"
	"net/url"
	"regexp"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

// location is an s3, gs or file URL. People write these by hand, so a space or a
// stray % is taken as it stands, where net/url would refuse it.
type location struct{ host, path, query string }

// locate splits what follows a URL's "scheme:". The path is decoded, never cleaned.
func locate(rest string) location {
	var l location
	rest, _, _ = strings.Cut(rest, "#")
	rest, l.query, _ = strings.Cut(rest, "?")
	if after, ok := strings.CutPrefix(rest, "//"); ok {
		l.host, _, _ = strings.Cut(after, "/")
		rest = after[len(l.host):]
	}
	l.path = unescape(rest)
	return l
}

// param returns a query parameter. A + stays, since version IDs have them.
func (l location) param(name string) string {
	for pair := range strings.SplitSeq(l.query, "&") {
		if key, value, _ := strings.Cut(pair, "="); strings.EqualFold(key, name) {
			return unescape(value)
		}
	}
	return ""
}

var bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

func (l location) bucketAndKey(scheme string) (bucket, key string, err error) {
	key = strings.TrimPrefix(l.path, "/")
	if !bucketName.MatchString(l.host) || key == "" {
		return "", "", hint.With(errors.New("the URL does not name a bucket and a key"), "write %s://BUCKET/KEY", scheme)
	}
	return l.host, key, nil
}

func unescape(text string) string {
	if decoded, err := url.PathUnescape(text); err == nil {
		return decoded
	}
	return text
}
