package manifest

import (
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

// CleanURL checks that raw can name a manifest or an archive, and puts its scheme
// in lower case. The rest stays as it is: in an S3 key, "//" and ".." are plain
// characters. An error is worded to follow the name of what held the URL.
func CleanURL(raw string) (string, error) {
	const fix = "write s3://BUCKET/KEY, gs://BUCKET/OBJECT, https://HOST/PATH or file:///PATH"
	scheme, rest, _ := strings.Cut(raw, ":")
	scheme = strings.ToLower(scheme)
	if scheme == "file" && strings.HasPrefix(rest, "/") && !strings.HasPrefix(rest, "//") {
		rest = "//" + rest
	}
	rest, hasSlashes := strings.CutPrefix(rest, "//")
	host, object, _ := strings.Cut(rest, "/")

	var fault string
	switch {
	case strings.HasPrefix(raw, "/"):
		return "", hint.With(errors.New("is a path, not a URL"), "put file:// before it")
	case !hasSlashes || !slices.Contains([]string{"s3", "gs", "http", "https", "file"}, scheme):
		fault = "is not an s3, gs, http, https or file URL"
	case strings.ContainsFunc(raw, unicode.IsControl):
		fault = "has a line break or another control character in it"
	case host == "" && scheme != "file":
		fault = "names no host or bucket"
	case object == "" && !strings.HasPrefix(scheme, "http"):
		fault = "names no file"
	default:
		return scheme + "://" + rest, nil
	}
	return "", hint.With(errors.New(fault), fix)
}
