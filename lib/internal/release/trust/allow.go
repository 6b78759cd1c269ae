package trust

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/store/location"
)

// place is the part of a URL that --allow compares: no credentials, query or fragment.
type place struct {
	origin   string   // scheme, and bucket or host and port
	segments []string // of the path, decoded
}

// CheckURL refuses a manifest URL that is under none of the allowed prefixes.
func (p *Policy) CheckURL(raw string) error {
	if len(p.prefixes) == 0 {
		return nil
	}
	at, err := parsePlace(raw)
	if err != nil {
		return hint.With(errors.New("the URL "+err.Error()), "with --allow, give the manifest's plain URL")
	}
	if !slices.ContainsFunc(p.prefixes, at.isUnder) {
		return hint.With(errors.New("the URL is under no prefix given with --allow"),
			"publish the manifest under an allowed prefix, or add one on this host")
	}
	return nil
}

// isUnder compares whole segments, so that /web does not admit /web-staging.
func (p place) isUnder(prefix place) bool {
	return p.origin == prefix.origin && len(p.segments) >= len(prefix.segments) &&
		slices.Equal(p.segments[:len(prefix.segments)], prefix.segments)
}

func parsePrefix(raw string) (place, error) {
	const fix = "give the start of a URL, such as s3://releases/web/ or https://deploy.example.com/"
	base := strings.TrimSuffix(raw, "/")
	if strings.ContainsAny(base, "?#*") {
		return place{}, hint.With(errors.New("has a wildcard, a query or a fragment"), fix)
	}
	if strings.Contains(location.Split(base).Host, "@") {
		return place{}, hint.With(errors.New("has credentials, which are not compared"), fix)
	}
	// A prefix is good if a file directly below it has a good URL.
	below, err := parsePlace(base + "/file")
	if err != nil || !strings.Contains(base, "://") {
		return place{}, hint.With(errors.New("is not the start of an s3, gs, http, https or file URL"), fix)
	}
	below.segments = below.segments[:len(below.segments)-1]
	return below, nil
}

// parsePlace reads a URL with the parser that the download uses.
func parsePlace(raw string) (place, error) {
	if _, err := location.Clean(raw); err != nil {
		return place{}, err
	}
	l := location.Split(raw)
	host := l.Host
	switch {
	case l.IsHTTP():
		u, err := l.HTTP()
		if err != nil {
			return place{}, errors.New("is malformed")
		}
		defaultPort := map[string]string{"http": "80", "https": "443"}[l.Scheme]
		host = lowerASCII(u.Hostname()) + " " + cmp.Or(u.Port(), defaultPort)
	case l.Scheme == "file":
		if _, err := l.FilePath(); err != nil {
			return place{}, errors.New("names no absolute path")
		}
		host = ""
	}
	if hasDotDot(l.RawPath) {
		return place{}, errors.New(`has ".." in its path`)
	}
	return place{l.Scheme + "://" + host, l.Segments()}, nil
}

// lowerASCII leaves other letters alone: some fold to ASCII, yet name another host.
func lowerASCII(host string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, host)
}

var (
	dotDot = regexp.MustCompile(`(^|[/\\])\.\.($|[/\\;?#\x00 ])`)
	escape = regexp.MustCompile(`%[[:xdigit:]]{2}`)
)

// hasDotDot reports a ".." that any server might act on. Proxies decode a path once
// each, and some servers take \ for / or stop at a semicolon. In an S3 key ".." is
// plain text, but not to every proxy or look-alike service, so it is refused too.
func hasDotDot(path string) bool {
	for range 8 {
		decoded := escape.ReplaceAllStringFunc(path, func(code string) string {
			char, _ := url.PathUnescape(code) // the pattern admits only valid codes
			return char
		})
		if decoded == path {
			return dotDot.MatchString(path)
		}
		path = decoded
	}
	return true
}
