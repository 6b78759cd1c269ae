package consul

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/fleet"
)

// maxEvent is what the envelope leaves of a gossiped message's 512 bytes. The name is in it twice.
// Consul 1.21 also limits the payload alone. That is left to the agent, since older ones take more.
const maxEvent = 380

// ErrEventTooLong reports an event that Consul cannot carry.
var ErrEventTooLong = errors.New("the event is too long")

// Event is a Consul user event.
type Event struct {
	Name, Payload string
	Filter        fleet.Filter
}

// Fits reports whether the event is short enough for gossip.
func (e Event) Fits() bool {
	return len(e.Name+e.Name+e.Payload+e.Filter.Node+e.Filter.Service+e.Filter.Tag) <= maxEvent
}

// Fire sends an event, and returns its ID.
func (c *Client) Fire(ctx context.Context, e Event) (id string, err error) {
	event := &api.UserEvent{
		Name: e.Name, Payload: []byte(e.Payload),
		NodeFilter: e.Filter.Node, ServiceFilter: e.Filter.Service, TagFilter: e.Filter.Tag,
	}
	err = c.call(ctx, "fire the event "+e.Name, func(q *api.QueryOptions) (err error) {
		id, _, err = c.api.Event().Fire(event, writing(q))
		switch reply := replyIn(err); {
		case reply.code == http.StatusRequestEntityTooLarge:
			return hint.With(fmt.Errorf("the agent refuses a payload of %d bytes as too long", len(e.Payload)),
				"from Consul 1.21 an event's payload holds 300 bytes; shorten the URL, or announce with --key instead")
		case strings.Contains(reply.text, "exceeds"):
			return ErrEventTooLong
		}
		return err
	})
	return id, err
}
