package web

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

var (
	headerName   = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")
	controlBytes = regexp.MustCompile(`[\x00-\x08\x0a-\x1f\x7f]`)
)

// ParseHeaders reads the --header flags. Its errors never show a value.
func ParseHeaders(flags []string) (http.Header, error) {
	headers := http.Header{}
	for _, flag := range flags {
		name, value, ok := strings.Cut(flag, ":")
		name, value = http.CanonicalHeaderKey(strings.TrimSpace(name)), strings.TrimSpace(value)
		if !ok || !headerName.MatchString(name) {
			return nil, hint.With(errors.New("--header: expected a name, a colon and a value"),
				"write --header 'Authorization: Bearer TOKEN'")
		}
		if controlBytes.MatchString(value) {
			return nil, fmt.Errorf("--header: the value of %s has a line break or another control character", name)
		}
		switch name {
		case "Range", "If-Range", "If-Match", "If-Unmodified-Since", "Accept-Encoding":
			return nil, fmt.Errorf("--header: %s is set by the download itself", name)
		}
		headers.Add(name, value)
	}
	return headers, nil
}
