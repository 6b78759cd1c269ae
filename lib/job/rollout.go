package job

import (
	"fmt"
	"strconv"
	"strings"
)

// Rollout makes the hosts of an app take turns.
type Rollout struct {
	Service        string `json:"service,omitempty"`
	Tag            string `json:"tag,omitempty"`
	ZoneKey        string `json:"zone_key,omitempty"`
	MaxUnavailable Limit  `json:"max_unavailable,omitzero"`
	// MinHealthyPerZone is nil for the default: 1, but 0 in a zone with a single host.
	MinHealthyPerZone *int      `json:"min_healthy_per_zone,omitempty"`
	Canary            int       `json:"canary,omitempty"`
	Bake              Duration  `json:"bake,omitempty"`
	MaxFailures       int       `json:"max_failures,omitempty"`
	Drain             *Duration `json:"drain,omitempty"` // nil means that hosts do not enter maintenance mode
	Timeout           Duration  `json:"timeout,omitempty"`
}

// Limit is a number of hosts, or a percentage of them. It is written as text: "2" or "25%".
type Limit struct {
	N       int
	Percent bool
}

// Of returns the limit for a population. A percentage rounds down, to at least 1.
func (l Limit) Of(hosts int) int {
	if l.Percent {
		return max(hosts*l.N/100, 1)
	}
	return max(l.N, 1)
}

// MarshalText implements encoding.TextMarshaler.
func (l Limit) MarshalText() ([]byte, error) {
	if l.Percent {
		return fmt.Appendf(nil, "%d%%", l.N), nil
	}
	return fmt.Append(nil, l.N), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (l *Limit) UnmarshalText(text []byte) error {
	digits, percent := strings.CutSuffix(string(text), "%")
	n, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 31)
	if err != nil || n < 1 || percent && n > 100 {
		return fmt.Errorf("%q is neither a number from 1 nor a percentage from 1%% to 100%%", text)
	}
	*l = Limit{N: int(n), Percent: percent}
	return nil
}
