package job

import (
	"fmt"
	"iter"
	"maps"
	"strconv"
	"time"
)

// Manifest is a resolved manifest: templates expanded, spellings made uniform
// and defaults filled in. It can hold secrets.
type Manifest struct {
	Src          string   `json:"src,omitempty"`
	Checksum     string   `json:"checksum,omitempty"` // lower-case hex
	Dest         string   `json:"dest,omitempty"`
	DestMode     *Mode    `json:"dest_mode,omitempty"`
	Excludes     []string `json:"excludes,omitempty"`
	ExcludeFrom  string   `json:"exclude_from,omitempty"`
	SyncStrategy Strategy `json:"sync_strategy,omitempty"`
	Commands     Commands `json:"commands,omitzero"`

	App     string   `json:"app,omitempty"`
	Rollout *Rollout `json:"rollout,omitempty"`
	Labels  Labels   `json:"labels,omitempty"`

	Keep     *int     `json:"keep,omitempty"`
	Shared   []string `json:"shared,omitempty"` // a directory ends in a slash
	Health   *Health  `json:"health,omitempty"`
	Rollback Rollback `json:"rollback,omitempty"`

	// DestModeGiven tells a dest_mode of 0755 that the manifest gives from the default, which the
	// symlink strategy may make group-writable.
	DestModeGiven bool `json:"dest_mode_given,omitempty"`
}

// ArchiveID is the first 12 hex digits of the checksum, or "" for a manifest that has only commands.
func (m *Manifest) ArchiveID() string { return m.Checksum[:min(len(m.Checksum), 12)] }

// Health is the check that a deploy must pass after its post hooks. It has a URL or a Command.
type Health struct {
	URL      string   `json:"url,omitempty"`
	Command  string   `json:"command,omitempty"`
	Interval Duration `json:"interval,omitempty"`
	Timeout  Duration `json:"timeout,omitempty"`
	Stable   Duration `json:"stable,omitempty"`

	Headers  *Headers `json:"headers,omitempty"`  // a pointer, so that Health stays comparable
	Insecure bool     `json:"insecure,omitempty"` // accept any certificate from the URL's host

	CommandOptions HookOptions `json:"-"` // JSON has them inside command
}

// Headers are the HTTP headers of a health check, by name. They can hold secrets.
type Headers map[string]string

// All yields each name with its value. A nil h has none.
func (h *Headers) All() iter.Seq2[string, string] {
	if h == nil {
		return maps.All(Headers{})
	}
	return maps.All(*h)
}

// Rollback says what follows a failed deploy. Empty is off.
type Rollback string

// RollbackAuto restores the last good release.
const RollbackAuto Rollback = "auto"

// Commands are the hooks of a manifest. Env also holds the manifest's top-level env.
// The lists hold only the commands; Hooks and SetHooks include the options.
type Commands struct {
	Pre      []string          `json:"pre,omitempty"`
	Post     []string          `json:"post,omitempty"`
	Success  []string          `json:"success,omitempty"`
	Failure  []string          `json:"failure,omitempty"`
	Rollback []string          `json:"rollback,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
	Timeout  Duration          `json:"timeout,omitempty"`

	// ReportLines is how many of the last lines of a failed hook's output go into Error.Output.
	ReportLines int `json:"report_lines,omitempty"`

	withOptions map[HookList][]Hook // the lists that have a hook with options, as they were set
}

// Strategy is the way a release is put in place.
type Strategy string

// The values of sync_strategy.
const (
	Rsync   Strategy = "rsync"
	Move    Strategy = "mv"
	Symlink Strategy = "symlink"
)

// Mode is a set of Unix permission bits, written as octal text: "0755".
type Mode uint32

// MarshalText implements encoding.TextMarshaler.
func (m Mode) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%04o", uint32(m)), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Mode) UnmarshalText(text []byte) error {
	bits, err := strconv.ParseUint(string(text), 8, 12)
	if err != nil {
		return fmt.Errorf("%q is not an octal mode such as 0755", text)
	}
	*m = Mode(bits)
	return nil
}

// Duration is a length of time, written with a unit ("1m30s") or as bare seconds.
type Duration time.Duration

// String gives the duration with its unit.
func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	spelled := string(text)
	if _, err := strconv.ParseFloat(spelled, 64); err == nil {
		spelled += "s"
	}
	parsed, err := time.ParseDuration(spelled)
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a duration such as 30s, 5m or 2.5 (seconds)", text)
	}
	*d = Duration(parsed)
	return nil
}
