package fleet

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/job"
)

// Announcement tells an app's hosts to deploy a release. Announcing the same release
// again makes a new one, and what hosts reported about an earlier one does not count.
type Announcement struct {
	Identity
	Time        time.Time    `json:"time"`
	ManifestURL string       `json:"manifest_url"` // without secrets
	Rollout     *job.Rollout `json:"rollout,omitempty"`
	Dead        []string     `json:"dead,omitempty"` // the nodes that were dead when it was made
	Filter      Filter       `json:"filter,omitzero"`
	Keyed       bool         `json:"keyed,omitempty"`    // its key was written in the same transaction
	Resume      bool         `json:"resume,omitempty"`   // hosts that have the release are left alone
	Rollback    bool         `json:"rollback,omitempty"` // it goes back to an earlier release

	Baked   bool   `json:"baked,omitempty"`   // the canaries have proved the release
	Halted  string `json:"halted,omitempty"`  // why it was halted
	Stalled bool   `json:"stalled,omitempty"` // it was halted for lack of progress

	Past []Identity `json:"past,omitempty"` // the announcements before it, newest first

	Created uint64 `json:"-"` // the board's version when it was made
	Version uint64 `json:"-"` // and at its last change
}

// Identity is the part of an announcement by which a host's trigger is matched to it.
type Identity struct {
	ID      string `json:"id"`
	Release string `json:"release"`
	// Triggers are the key and the event that carry it. One with no ID or LTime is about to be sent.
	Triggers []job.Event `json:"triggers"`
}

// KeyTrigger returns the trigger that is a Consul key, or nil.
func (i Identity) KeyTrigger() *job.Event {
	at := slices.IndexFunc(i.Triggers, func(t job.Event) bool { return t.Source == job.ConsulKey })
	if at < 0 {
		return nil
	}
	return &i.Triggers[at]
}

// Key is the Consul key that carries the announcement, or "".
func (i Identity) Key() string {
	if t := i.KeyTrigger(); t != nil {
		return t.Name
	}
	return ""
}

// Filter holds the regular expressions by which an event chose its hosts.
type Filter struct {
	Node    string `json:"node,omitempty"`
	Service string `json:"service,omitempty"`
	Tag     string `json:"tag,omitempty"`
}

// admits reports whether the event reaches a host. It says yes where it cannot
// tell, as for a filter on another service.
func (f Filter) admits(h Host, service string) bool {
	matches := func(pattern, text string) bool {
		ok, err := regexp.MatchString(pattern, text)
		return ok || err != nil
	}
	if !matches(f.Node, h.Node) {
		return false
	}
	return f.Tag == "" || !matches(f.Service, strings.ToLower(service)) ||
		slices.ContainsFunc(h.Tags, func(tag string) bool { return matches(f.Tag, tag) })
}
