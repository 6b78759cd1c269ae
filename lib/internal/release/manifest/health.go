package manifest

import (
	"cmp"
	"net/textproto"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"
	"unicode"

	"gopkg.in/yaml.v3"

	"github.com/stretcher/stretcher/lib/job"
)

const headerFix = `write each header as "Name: value", on one line`

func (d *document) healthKeys(h *job.Health) keys {
	return keys{
		"url": word(d, &h.URL),
		"command": func(key string, n *yaml.Node) error {
			hook, err := d.hook(key, n)
			h.Command, h.CommandOptions = strings.TrimSpace(hook.Run), hook.HookOptions
			return err
		},
		"interval": d.duration(&h.Interval),
		"timeout":  d.duration(&h.Timeout),
		"stable":   d.duration(&h.Stable),
		"headers":  d.headers(&h.Headers),
		"insecure": d.boolean(&h.Insecure),
	}
}

// headers decodes a block of HTTP headers, adding to those already there.
func (d *document) headers(into **job.Headers) setter {
	return func(key string, n *yaml.Node) error {
		return d.eachEntry(key, n, func(e entry) error {
			var value string
			if err := word(d, &value)(key, e.value); err != nil {
				return err
			}
			if fault := checkHeader(e.name, value); fault != "" {
				return d.fail(e.line, key, fault, headerFix)
			}
			d.warnOfVariable(key, e, value)
			if *into == nil {
				*into = &job.Headers{}
			}
			(**into)[textproto.CanonicalMIMEHeaderKey(e.name)] = value
			return nil
		})
	}
}

var (
	headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	hostHeader = regexp.MustCompile(`^([\pL\d_.-]+|\[[[:xdigit:]:.]+\])(:\d+)?$`)
)

// checkHeader says why a request cannot have this header, or returns "".
func checkHeader(name, value string) (fault string) {
	switch {
	case !headerName.MatchString(name):
		return "the name of a header is empty, or has a character that HTTP does not allow there"
	case strings.ContainsFunc(value, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }):
		return "a header has a line break or another control character in it"
	case strings.EqualFold(name, "Host") && value != "" && !hostHeader.MatchString(value):
		return "Host is not a name with an optional port, such as app.example.com"
	}
	return ""
}

func checkHealth(m *job.Manifest) error {
	h := m.Health
	if h == nil {
		return nil
	}
	if (h.URL == "") == (strings.TrimSpace(h.Command) == "") {
		return invalid("health", "needs either url or command", "give exactly one of them")
	}
	h.Interval = cmp.Or(h.Interval, job.Duration(time.Second))
	h.Timeout = cmp.Or(h.Timeout, job.Duration(30*time.Second))
	if h.URL == "" {
		return checkHook(m, "health.command", h.Hook())
	}
	for name, value := range h.Headers.All() {
		if fault := checkHeader(name, value); fault != "" {
			return invalid("health.headers", fault, headerFix)
		}
	}
	if socketScheme.MatchString(h.URL) {
		return checkSocketURL(h)
	}
	if u, err := url.Parse(h.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return invalid("health.url", "is not an http, https or unix URL",
			"write it in full, such as http://127.0.0.1:8080/up")
	}
	return nil
}

var (
	socketScheme = regexp.MustCompile(`(?i)^(?:(?:http\+)?unix:(?://)?|http://unix:(/))`)
	// socketForms are the ways in which other tools write a socket and a request path, after the scheme.
	socketForms = []*regexp.Regexp{
		regexp.MustCompile(`(?i)^(%2f[^/?]*)(.*)$`),              // %2Frun%2Fapp.sock/up
		regexp.MustCompile(`^(/[^:?|]*)\|http://[^/?]*(.*)$`),    // /run/app.sock|http://localhost/up
		regexp.MustCompile(`^(/[^:?|]*):(.*)$`),                  // /run/app.sock:/up
		regexp.MustCompile(`^(/[^:?|]*?\.sock(?:et)?)(/[^|]*)$`), // /run/app.sock/up
		regexp.MustCompile(`^(/[^:?|]*)(\?.*)?$`),                // /run/app.sock
	}
)

// checkSocketURL rewrites the URL as unix://SOCKET:PATH.
func checkSocketURL(h *job.Health) error {
	rest := socketScheme.ReplaceAllString(h.URL, "$1")
	for _, form := range socketForms {
		parts := form.FindStringSubmatch(rest)
		if parts == nil {
			continue
		}
		socket, request := parts[1], "/"+strings.TrimPrefix(parts[2], "/")
		if socket[0] == '%' {
			socket, _ = url.PathUnescape(socket) // a bad escape gives "", which is refused below
		}
		socket = path.Clean(socket)
		_, err := url.ParseRequestURI(request)
		if err != nil || len(socket) < 2 || strings.ContainsAny(socket, ":?|") ||
			strings.ContainsFunc(socket, unicode.IsControl) {
			break
		}
		h.URL = "unix://" + socket + ":" + request
		return nil
	}
	return invalid("health.url", "does not give a socket's absolute path and a path to request",
		"write it as unix:///run/app.sock:/up")
}
