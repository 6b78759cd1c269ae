package consul

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/fleet"
)

// What Consul says when its ACLs refuse a request.
const (
	saysDenied       = "Permission denied"
	saysUnknownToken = "ACL not found"
)

const (
	setToken     = "set CONSUL_HTTP_TOKEN to a token with the policy in docs/publishing.md"
	checkAddress = "check CONSUL_HTTP_ADDR, and any proxy in front of the agent"
)

// explain drops the wrapping of Consul's client, and adds the remedy.
func (c *Client) explain(err error) error {
	if denied := replyIn(err).denial(); denied != nil {
		err = denied
	}
	reply := replyIn(err)
	failure, unanswered := errors.AsType[*url.Error](err)
	_, notJSON := errors.AsType[*json.SyntaxError](err)
	_, otherJSON := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case errors.Is(err, fleet.ErrDenied) && !c.hasToken:
		// The cause is in the message, because a host outside a rollout logs only a warning, which has no hint.
		err = fmt.Errorf("%w: no token is set (a watch does not pass its own token to its handler)", err)
		return hint.With(err, "set CONSUL_HTTP_TOKEN_FILE or CONSUL_HTTP_TOKEN for this command; see docs/events.md")
	case hint.Of(err) != "":
		return err
	case errors.Is(err, fleet.ErrDenied):
		return hint.With(err, setToken)
	case reply.code == http.StatusInternalServerError && !reply.foreign:
		return reply
	case reply.code != 0:
		return hint.With(reply, checkAddress)
	case notJSON || otherJSON:
		return hint.With(fmt.Errorf("%w: %w", errNotConsul, err), checkAddress)
	case unanswered:
		return hint.With(failure.Err, "%s", connectionRemedy(failure))
	}
	return err
}

// denial returns fleet.ErrDenied if Consul's ACLs refused the request. A status
// of 403 does not show that: a proxy gives it too, and no token would help.
func (e *replyError) denial() error {
	if e.foreign || e.code != http.StatusForbidden && e.code != http.StatusInternalServerError {
		return nil
	}
	if strings.Contains(e.text, saysUnknownToken) {
		return fmt.Errorf("%w: the token is unknown", fleet.ErrDenied)
	}
	if _, detail, denied := strings.Cut(e.text, saysDenied); denied {
		return fmt.Errorf("%w%s", fleet.ErrDenied, detail) // newer versions name the permission that is missing
	}
	return nil
}

// explainList adds the remedy for a refused list. Consul refuses one only with enable_key_list_policy.
func explainList(err error) error {
	reply := replyIn(err)
	if denied := reply.denial(); denied != nil && strings.Contains(reply.text, saysDenied) {
		return hint.With(denied, `with enable_key_list_policy, the token needs "list" on this prefix; `+
			"see the policies in docs/publishing.md")
	}
	return err
}

func connectionRemedy(err error) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case untrusted:
		return "set CONSUL_CACERT to the agent's authority, and CONSUL_TLS_SERVER_NAME to a name in its certificate"
	case strings.Contains(err.Error(), "remote error: tls"):
		return "set CONSUL_CLIENT_CERT and CONSUL_CLIENT_KEY to a certificate that the agent accepts"
	default:
		return "is the Consul agent running, and is CONSUL_HTTP_ADDR right?"
	}
}
