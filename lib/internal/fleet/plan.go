package fleet

// Plan is what a paused release would change on one host.
type Plan struct {
	Added   int `json:"added"`
	Changed int `json:"changed"`
	Deleted int `json:"deleted"`
}
