package job

import (
	"fmt"
	"strconv"
	"strings"
	"time"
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

	// Waves is set if canary is a list or a percentage. Canary is then 1.
	Waves Waves `json:"waves,omitempty"`
	// Manual says that a bake lasts until it is approved.
	Manual bool `json:"manual,omitempty"`
}

// Waves are limits with commas between them, such as "1,25%,75%". They are text so that Rollout stays comparable.
type Waves string

// CanaryWaves returns how many hosts have the release at each bake. It is empty without canaries.
func (r *Rollout) CanaryWaves() []Limit {
	var waves []Limit
	for text := range strings.SplitSeq(string(r.Waves), ",") {
		var limit Limit
		if limit.UnmarshalText([]byte(text)) == nil {
			waves = append(waves, limit)
		}
	}
	if len(waves) == 0 && r.Canary > 0 {
		return []Limit{{N: r.Canary}}
	}
	return waves
}

// WithoutCanaries returns the limits alone, for a release that has proved itself. It returns nil for a nil r.
func (r *Rollout) WithoutCanaries() *Rollout {
	if r == nil {
		return nil
	}
	limits := *r
	limits.Canary, limits.Waves, limits.Bake, limits.Manual = 0, "", 0, false
	return &limits
}

// DefaultRollout is what an empty rollout block gives an app.
func DefaultRollout(app string) *Rollout {
	return &Rollout{Service: app, ZoneKey: "zone", MaxUnavailable: Limit{N: 1}, Timeout: Duration(30 * time.Minute)}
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
