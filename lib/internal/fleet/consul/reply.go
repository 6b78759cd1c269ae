package consul

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
)

// mostQuoted is how much of a reply is looked at, and may be quoted in an error.
const mostQuoted = 512

var (
	// errNotConsul reports a reply from a proxy, or from another server on the agent's port.
	errNotConsul = errors.New("the reply is not from Consul")

	startsJSON = regexp.MustCompile(`^(?:[{\["]|(?:true|false|null)$)`)
)

// replyError is a reply that does not answer its request.
type replyError struct {
	code    int
	text    string // on one line; empty for a web page
	foreign bool   // Consul never replies like this
}

func (e *replyError) Error() string {
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.code, http.StatusText(e.code)))
	withText := strings.TrimSuffix(status+": "+e.text, ": ")
	switch {
	case e.foreign:
		return errNotConsul.Error() + ": " + withText
	case e.code == http.StatusInternalServerError: // Consul's status for most errors, which adds nothing
		return cmp.Or(e.text, status)
	default:
		return withText
	}
}

// screen is a transport that turns every reply but a proper answer into a *replyError. Consul's client
// drops the status of some replies, reads others as JSON whatever they are, and takes any 404 for "not set".
type screen struct{ next http.RoundTripper }

func (s screen) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := s.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	isLog := reply.StatusCode == http.StatusOK && strings.HasSuffix(request.URL.Path, "/v1/agent/monitor")
	if isLog || reply.Header.Get("Location") != "" {
		return reply, nil
	}
	body := bufio.NewReaderSize(reply.Body, mostQuoted)
	start, err := body.Peek(mostQuoted)
	if err == nil || errors.Is(err, io.EOF) {
		err = review(request, reply, strings.Join(strings.Fields(string(start)), " "))
	}
	if err != nil {
		_ = reply.Body.Close()
		return nil, err
	}
	reply.Body = struct {
		io.Reader
		io.Closer
	}{body, reply.Body}
	return reply, nil
}

// review judges a reply by its status and the start of its body.
func review(request *http.Request, reply *http.Response, text string) error {
	at := func(endpoint string) bool { return strings.Contains(request.URL.Path, "/v1/"+endpoint) }
	code, isJSON := reply.StatusCode, startsJSON.MatchString(text)
	if strings.HasPrefix(text, "<") {
		return &replyError{code: code, foreign: true}
	}
	var fromConsul bool
	switch {
	case code == http.StatusOK:
		fromConsul = isJSON || text == "" && request.Method != http.MethodGet
	case code == http.StatusNotFound && at("kv/"):
		fromConsul = reply.Header.Get("X-Consul-Index") != ""
	case code == http.StatusNotFound && at("session/renew/"):
		fromConsul = strings.Contains(text, "Session")
	case code == http.StatusNotFound && at("agent/health/"):
		return nil // no such instance
	case code == http.StatusConflict && at("txn"):
		fromConsul = isJSON
	case (code == http.StatusTooManyRequests || code == http.StatusServiceUnavailable) && at("agent/health/") && isJSON:
		return nil // the instance's checks do not pass
	default:
		return &replyError{code: code, text: text}
	}
	if !fromConsul {
		return &replyError{code: code, text: text, foreign: true}
	}
	return nil
}

// replyIn returns the reply that err reports, or one with the code 0.
func replyIn(err error) *replyError {
	if reply, ok := errors.AsType[*replyError](err); ok {
		return reply
	}
	return new(replyError)
}
