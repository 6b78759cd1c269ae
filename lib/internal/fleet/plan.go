package fleet

// Plan is what a paused release would change on one host. Its size is bounded, since every host's report has one.
type Plan struct {
	Added   int `json:"added"`
	Changed int `json:"changed"`
	Deleted int `json:"deleted"`
	Listing

	// Drift is where dest differs from the live release, and this one would undo that.
	Drift Listing `json:"drift,omitzero"`
	// DriftUnknown says why the host could not look for drift.
	DriftUnknown string `json:"drift_unknown,omitempty"`
}

// Listing stands for a list of changes of any length.
type Listing struct {
	Paths  []string `json:"paths,omitempty"`  // the first few, each after +, ~ or - and a space
	More   int      `json:"more,omitempty"`   // how many are left out
	Digest string   `json:"digest,omitempty"` // of them all, so that equal lists can be told from similar ones
}

// Len is the length of the whole list.
func (l Listing) Len() int { return len(l.Paths) + l.More }
