package fleet

import (
	"slices"
	"time"
)

// Orders are what people have told an app's fleet. They have a key of their own,
// since 1.0.0 drops the fields that it does not know when it rewrites an announcement.
type Orders struct {
	Freeze *Order           `json:"freeze,omitempty"`
	Holds  map[string]Order `json:"holds,omitempty"` // by node

	// Forgotten are hosts that are gone for good, though the registry still lists them.
	Forgotten []string `json:"forgotten,omitempty"`
	// Paused are the announcements that no host may deploy until they are approved: the current
	// one, and the one before it, which becomes current again if this one is withdrawn.
	Paused []string `json:"paused,omitempty"`

	Version uint64 `json:"-"`
}

// Order says who has frozen an app or held a host, and why.
type Order struct {
	By     string    `json:"by"`
	Reason string    `json:"reason"`
	Time   time.Time `json:"time"`
	Until  time.Time `json:"until,omitzero"` // zero lasts until it is lifted
}

// Frozen returns the freeze that is in force, or nil.
func (o Orders) Frozen(now time.Time) *Order {
	if o.Freeze == nil || !o.Freeze.Until.IsZero() && !now.Before(o.Freeze.Until) {
		return nil
	}
	return o.Freeze
}

// Refuses returns a FrozenError if a freeze bars an announcement. A rollback and a restart always pass.
func (o Orders) Refuses(app string, next Identity, now time.Time) error {
	if freeze := o.Frozen(now); freeze != nil && !next.Rollback && !next.Restart {
		return FrozenError{App: app, Order: *freeze}
	}
	return nil
}

// IsHeld reports whether a host must keep what it has.
func (o Orders) IsHeld(node string) bool {
	_, held := o.Holds[node]
	return held
}

// Explain names the order's author and reason, to follow a word such as "held".
func (o Order) Explain() string {
	text := "by " + o.By
	if !o.Until.IsZero() {
		text += " until " + o.Until.UTC().Format(time.RFC3339)
	}
	return text + ": " + o.Reason
}

// FrozenError refuses to move an app on to another release.
type FrozenError struct {
	App string
	Order
}

func (e FrozenError) Error() string { return "app " + e.App + " is frozen " + e.Explain() }

// StartsPaused reports whether the announcement was pushed paused, and has not been approved since.
func (v *View) StartsPaused() bool {
	an := v.Announcement
	if an == nil {
		return false
	}
	// The st-push of 1.0.0 resumes a paused release without knowing of the pause, and may do so many times.
	// It sets no Ended, so the search goes back no further than the last announcement of a newer st-push.
	for _, past := range an.Past {
		if !an.Resume || past.Release != an.Release {
			break
		}
		if slices.Contains(v.Orders.Paused, past.ID) {
			return true
		}
		if past.Ended != "" {
			break
		}
	}
	return slices.Contains(v.Orders.Paused, an.ID)
}

// DropForgotten takes the forgotten hosts out of the view. One that is healthy, or has reported since, stays.
func (v *View) DropForgotten() {
	v.Hosts = slices.DeleteFunc(v.Hosts, func(h Host) bool {
		_, reported := v.Reports[h.Node]
		return !reported && !h.Healthy() && slices.Contains(v.Orders.Forgotten, h.Node)
	})
}

// Outdated returns the hosts whose last report is from a release that knows no pause, hold or restart.
// It leaves out those that were dead at the announcement and still are.
func (v *View) Outdated() []string {
	var nodes []string
	for _, h := range v.Hosts {
		gone := h.Dead && v.Announcement != nil && slices.Contains(v.Announcement.Dead, h.Node)
		if r, reported := v.Reports[h.Node]; reported && r.Protocol < Protocol && !gone {
			nodes = append(nodes, h.Node)
		}
	}
	return nodes
}
