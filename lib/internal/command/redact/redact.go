// Package redact makes URLs safe to log.
//
// It does not use package location: a password with a raw /, ? or # in it makes a URL
// parse wrongly, and must be hidden all the same.
package redact

import (
	"regexp"
	"strings"
)

var (
	urls    = regexp.MustCompile(`[A-Za-z][A-Za-z0-9+.-]*://[^\s"']+`)
	version = regexp.MustCompile(`^(versionId|generation)=[^&]*$`)
)

// URL hides the credentials and the query string of raw, which need not be
// well formed. A query that only names an object's version is no secret, and stays.
func URL(raw string) string {
	if scheme, rest, ok := strings.Cut(raw, "://"); ok && !strings.Contains(scheme, "?") {
		raw = scheme + "://" + hideUser(rest)
	}
	base, query, hasQuery := strings.Cut(raw, "?")
	switch {
	case !hasQuery:
		return base
	case version.MatchString(query):
		return base + "?" + query
	default:
		return base + "?xxxxx"
	}
}

// hideUser hides the password, or the user name where that stands alone, as tokens do.
func hideUser(rest string) string {
	authority := rest[:strings.IndexAny(rest+"/", "/?")]
	at := strings.LastIndex(authority, "@")
	_, port, hasColon := strings.Cut(authority, ":")
	if at < 0 && hasColon && authority[0] != '[' && strings.Trim(port, "0123456789") != "" {
		at = strings.Index(rest, "@") // what follows the colon is not a port, but a password with a raw / or ?
	}
	if at < 0 {
		return rest
	}
	if user, password, _ := strings.Cut(rest[:at], ":"); password != "" {
		return user + ":xxxxx" + rest[at:]
	}
	return "xxxxx" + rest[at:]
}

// Text applies URL to every URL in s.
func Text(s string) string {
	if !strings.Contains(s, "://") {
		return s
	}
	return urls.ReplaceAllStringFunc(s, func(match string) string {
		url := strings.TrimRight(match, ":,;.)")
		return URL(url) + match[len(url):]
	})
}
