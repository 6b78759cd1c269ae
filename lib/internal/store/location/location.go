// Package location parses the URLs of manifests and archives. The check of --allow and
// the download both use it, so they agree on where a URL leads. It links no cloud SDK.
package location

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

// Location is a URL split into its parts, without its fragment. People write these URLs by
// hand, so a space or a stray % is taken literally, where net/url would refuse it.
type Location struct {
	Scheme  string // in lower case
	Host    string // the bucket, or the server with any credentials and port
	RawPath string // as written, with its leading slash
	Query   string // as written, without the question mark
	Base    string // as written, all that comes before the query

	hasQuery bool // there is a question mark, even if nothing follows it
	hasHost  bool // "//" follows the scheme
}

// Split takes any text apart. Use Clean to check that it is a usable URL.
func Split(raw string) Location {
	var l Location
	raw, _, _ = strings.Cut(raw, "#")
	l.Base, l.Query, l.hasQuery = strings.Cut(raw, "?")
	scheme, rest, _ := strings.Cut(l.Base, ":")
	l.Scheme = strings.ToLower(scheme)
	rest, l.hasHost = strings.CutPrefix(rest, "//")
	if l.hasHost {
		l.Host, _, _ = strings.Cut(rest, "/")
	}
	l.RawPath = rest[len(l.Host):]
	return l
}

// Clean checks that raw can name a manifest or an archive, and puts its scheme in lower
// case. The rest stays as it is: in an S3 key, "//" and ".." are plain characters.
// An error is worded to follow the name of the flag or key that held the URL.
func Clean(raw string) (string, error) {
	const fix = "write s3://BUCKET/KEY, gs://BUCKET/OBJECT, https://HOST/PATH or file:///PATH"
	l := Split(raw)
	known := l.hasHost && (l.IsHTTP() || l.Scheme == "s3" || l.Scheme == "gs") || l.Scheme == "file" && l.IsURL()
	var fault string
	switch {
	case strings.HasPrefix(raw, "/"):
		return "", hint.With(errors.New("is a path, not a URL"), "put file:// before it")
	case !known:
		fault = "is not an s3, gs, http, https or file URL"
	case strings.ContainsFunc(raw, unicode.IsControl):
		fault = "has a line break or another control character in it"
	case l.Host == "" && l.Scheme != "file":
		fault = "names no host or bucket"
	case len(l.RawPath) <= 1 && !l.IsHTTP():
		fault = "names no file"
	default:
		return l.Scheme + "://" + l.Host + l.RawPath + raw[len(l.Base):], nil
	}
	return "", hint.With(errors.New(fault), fix)
}

// IsURL reports whether the text had a scheme followed by a slash.
func (l Location) IsURL() bool { return l.hasHost || strings.HasPrefix(l.RawPath, "/") }

// IsHTTP reports whether the scheme is http or https.
func (l Location) IsHTTP() bool { return l.Scheme == "http" || l.Scheme == "https" }

// Segments returns the components of the path, decoded. An encoded slash stays
// inside its component. A stray % anywhere leaves the whole path undecoded.
func (l Location) Segments() []string {
	segments := strings.Split(strings.TrimPrefix(l.RawPath, "/"), "/")
	if unescape(l.RawPath) != l.RawPath {
		for i := range segments {
			segments[i] = unescape(segments[i])
		}
	}
	return segments
}

// Param returns a query parameter. A + is not a space here, since version IDs contain it.
func (l Location) Param(name string) string {
	for pair := range strings.SplitSeq(l.Query, "&") {
		if key, value, _ := strings.Cut(pair, "="); strings.EqualFold(key, name) {
			return unescape(value)
		}
	}
	return ""
}

var bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// BucketAndKey reads an s3 or gs URL. The key is decoded, never cleaned.
func (l Location) BucketAndKey() (bucket, key string, err error) {
	key = strings.TrimPrefix(unescape(l.RawPath), "/")
	if !bucketName.MatchString(l.Host) || key == "" {
		err := errors.New("the URL does not name a bucket and a key")
		return "", "", hint.With(err, "write %s://BUCKET/KEY", l.Scheme)
	}
	return l.Host, key, nil
}

// FilePath reads a file URL, whose host must be empty or localhost.
func (l Location) FilePath() (string, error) {
	local := l.Host == "" || strings.EqualFold(l.Host, "localhost")
	if l.Scheme != "file" || !local || l.RawPath == "" {
		err := errors.New("the URL does not name an absolute path")
		return "", hint.With(err, "write three slashes, as in file:///srv/app.tar.gz")
	}
	return unescape(l.RawPath), nil
}

// HTTP reads an http or https URL. It goes through net/url, which decides where net/http connects.
func (l Location) HTTP() (*url.URL, error) {
	u, err := url.Parse(l.Base)
	if err != nil || u.Hostname() == "" {
		// The parser's own error quotes parts of the URL, which may be a password.
		err := errors.New("malformed URL")
		return nil, hint.With(err, "check the host and port, and percent-encode special characters")
	}
	u.RawQuery, u.ForceQuery = strings.ReplaceAll(l.Query, " ", "%20"), l.hasQuery
	return u, nil
}

// Beside returns the URL of the file whose name is that of raw plus suffix. The query stays,
// since it may hold a token, except for a version, which belongs to the first file alone.
func Beside(raw, suffix string) string {
	l := Split(raw)
	if l.RawPath == "" {
		suffix = "/" + suffix // or the suffix would change the host
	}
	params := slices.DeleteFunc(strings.Split(l.Query, "&"), func(param string) bool {
		name, _, _ := strings.Cut(strings.ToLower(param), "=")
		return param == "" || name == "versionid" || name == "generation"
	})
	if len(params) == 0 {
		return l.Base + suffix
	}
	return l.Base + suffix + "?" + strings.Join(params, "&")
}

func unescape(text string) string {
	if decoded, err := url.PathUnescape(text); err == nil {
		return decoded
	}
	return text
}
