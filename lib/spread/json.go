package spread

import (
	"encoding/json"
	"io"

	"github.com/stretcher/stretcher/lib/internal/command/escape"
	"github.com/stretcher/stretcher/lib/spread/internal/audit"
)

// line is the --json output for one constraint, or for one Consul service.
type line struct {
	Namespace         string          `json:"namespace"`
	Workload          string          `json:"workload"`
	Kind              string          `json:"kind"`
	TopologyKey       string          `json:"topology_key"`
	MaxSkew           int             `json:"max_skew"`
	WhenUnsatisfiable string          `json:"when_unsatisfiable,omitempty"`
	Selector          string          `json:"selector,omitempty"`
	ManagedBy         string          `json:"managed_by,omitempty"`
	Own               map[string]int  `json:"own"`
	Counted           map[string]int  `json:"counted"`
	Findings          []audit.Finding `json:"findings"`
	Notes             []string        `json:"notes,omitempty"`
	Plan              []audit.Step    `json:"plan,omitempty"`
}

func (l line) print(out io.Writer) error {
	encoder := json.NewEncoder(escape.JSONWriter{Out: out})
	encoder.SetEscapeHTML(false)
	return encoder.Encode(l)
}

func printLines(out io.Writer, r *audit.Report, plan bool) error {
	for i, c := range r.Checks {
		l := line{
			Namespace: r.Namespace, Workload: r.Name, Kind: r.Kind, TopologyKey: c.TopologyKey, MaxSkew: int(c.MaxSkew),
			WhenUnsatisfiable: string(c.WhenUnsatisfiable), Selector: c.Selector.String(), ManagedBy: r.Manager,
			Own: map[string]int{}, Counted: map[string]int{}, Findings: c.Findings, Notes: r.Remarks(c),
		}
		for _, domain := range c.AllDomains() {
			l.Own[domain], l.Counted[domain] = c.Own[domain], c.Counts[domain]
		}
		if plan {
			l.Plan = r.Plan(i)
		}
		if err := l.print(out); err != nil {
			return err
		}
	}
	return nil
}
