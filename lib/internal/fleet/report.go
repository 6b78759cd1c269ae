package fleet

import (
	"time"

	"github.com/stretcher/stretcher/lib/job"
)

// Phase is where a host is in a deploy.
type Phase string

// The phases, in order.
const (
	Staging     Phase = "staging"
	Waiting     Phase = "waiting"
	Draining    Phase = "draining"
	Deploying   Phase = "deploying"
	Checking    Phase = "checking"
	RollingBack Phase = "rolling_back"
	Done        Phase = "done"
)

// Report is what a host says about its latest deploy. It also holds the host's slot.
// The report outlasts the lease that locks it, so a host that dies keeps its slot taken.
type Report struct {
	Announcement string     `json:"announcement,omitempty"`
	Release      string     `json:"release"`
	Phase        Phase      `json:"phase"`
	Status       job.Status `json:"status"`
	Error        string     `json:"error,omitempty"`
	Time         time.Time  `json:"time"`
	Population   string     `json:"member,omitempty"` // that the host was in when it began

	Zone     string `json:"zone,omitempty"`     // when the slot was granted
	Admitted bool   `json:"admitted,omitempty"` // it was granted a slot
	Slot     bool   `json:"slot,omitempty"`     // and still holds it
	Canary   bool   `json:"canary,omitempty"`
	Excused  bool   `json:"excused,omitempty"` // a failure here says nothing about the release
	Crashed  bool   `json:"crashed,omitempty"` // an earlier run died holding a slot of this announcement

	Lease   string `json:"-"` // empty unless a live process has the report locked
	Version uint64 `json:"-"`
}

// Failed reports whether the deploy has failed, even if a rollback is still going on.
func (r Report) Failed() bool { return r.Status == job.Failed || r.Status == job.RolledBack }

// Lost reports whether the host died holding its slot.
func (r Report) Lost() bool { return r.Slot && r.Lease == "" && !r.Failed() }

// Working reports whether a live process holds the host's slot.
func (r Report) Working() bool { return r.Slot && r.Lease != "" }

// Grant is a slot for a waiting host.
type Grant struct {
	Node, Zone      string
	Canary, Excused bool
}

// Granted returns the report with a slot in it.
func (r Report) Granted(g Grant) Report {
	r.Phase, r.Admitted, r.Slot = Deploying, true, true
	r.Zone, r.Canary, r.Excused = g.Zone, g.Canary, g.Excused
	return r
}
