package job

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Hook is a shell command and the way to run it. In JSON it is a string, or an object if it has
// options. Release 1.0.0 refuses the object, so it never runs a command without its options.
type Hook struct {
	Run string `json:"run"`
	HookOptions
}

// HookOptions are the keys of a hook other than run. They must stay comparable, since Health is.
// A new one needs a field here, and a line in the manifest package's hookKeys.
type HookOptions struct {
	Name    string   `json:"name,omitempty"`    // for the log
	Dir     string   `json:"dir,omitempty"`     // absolute, or relative to the release
	User    string   `json:"user,omitempty"`    // USER or USER:GROUP, each a name or a number
	Timeout Duration `json:"timeout,omitempty"` // replaces Commands.Timeout

	Once         bool `json:"once,omitempty"`         // one host runs it for the whole fleet
	Irreversible bool `json:"irreversible,omitempty"` // once it has started, the fleet is not rolled back past it
}

// HasOptions reports whether the hook is more than a command.
func (h Hook) HasOptions() bool { return h.HookOptions != HookOptions{} }

// hookFields is a Hook without its JSON methods.
type hookFields Hook

// MarshalJSON implements json.Marshaler.
func (h Hook) MarshalJSON() ([]byte, error) {
	if !h.HasOptions() {
		return encode(h.Run)
	}
	return encode((*hookFields)(&h))
}

// UnmarshalJSON refuses an unknown key, which may be a later release's condition for running the hook.
func (h *Hook) UnmarshalJSON(data []byte) error {
	*h = Hook{}
	if asObject(data) == nil {
		return json.Unmarshal(data, &h.Run)
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	if err := dec.Decode((*hookFields)(h)); err != nil {
		return fmt.Errorf("a hook: %w", err)
	}
	if h.Run == "" {
		return errors.New("a hook has no run")
	}
	return nil
}

// HookList names one of the lists in Commands.
type HookList string

// The lists of hooks, by their keys in a manifest.
const (
	PreHooks      HookList = "pre"
	PostHooks     HookList = "post"
	SuccessHooks  HookList = "success"
	FailureHooks  HookList = "failure"
	RollbackHooks HookList = "rollback"
)

// HookLists returns the names of all lists.
func HookLists() []HookList {
	return []HookList{PreHooks, PostHooks, SuccessHooks, FailureHooks, RollbackHooks}
}

func (c *Commands) field(list HookList) *[]string {
	switch list {
	case PreHooks:
		return &c.Pre
	case PostHooks:
		return &c.Post
	case SuccessHooks:
		return &c.Success
	case FailureHooks:
		return &c.Failure
	case RollbackHooks:
		return &c.Rollback
	}
	panic("job: no list of hooks is named " + list)
}

// Hooks returns the commands of a list with their options.
//
// A program may have edited the list's strings since they were decoded. A command keeps its options
// when it is moved, or when others are added or removed. Rewritten commands keep theirs, in order, if
// the list still has its length.
func (c Commands) Hooks(list HookList) []Hook {
	commands, before := *c.field(list), c.withOptions[list]
	if commands == nil {
		return nil
	}
	positions := map[string][]int{} // of each command in before
	for i, h := range before {
		positions[h.Run] = append(positions[h.Run], i)
	}
	hooks := make([]Hook, len(commands))
	var added []int
	for i, command := range commands {
		hooks[i].Run = command
		if at := positions[command]; len(at) > 0 {
			hooks[i], positions[command] = before[at[0]], at[1:]
		} else {
			added = append(added, i)
		}
	}
	if len(commands) == len(before) {
		removed := slices.Concat(slices.Collect(maps.Values(positions))...)
		slices.Sort(removed)
		for n, i := range added {
			hooks[i].HookOptions = before[removed[n]].HookOptions
		}
	}
	return hooks
}

// SetHooks replaces a list. It does not affect a copy of c.
func (c *Commands) SetHooks(list HookList, hooks []Hook) {
	var commands []string
	if hooks != nil {
		commands = make([]string, len(hooks))
	}
	for i, h := range hooks {
		commands[i] = h.Run
	}
	*c.field(list) = commands

	lists := map[HookList][]Hook{}
	maps.Copy(lists, c.withOptions)
	delete(lists, list)
	if slices.ContainsFunc(hooks, Hook.HasOptions) {
		lists[list] = slices.Clone(hooks)
	}
	c.withOptions = nil
	if len(lists) > 0 {
		c.withOptions = lists
	}
}

// Hook returns the check's command with its options.
func (h Health) Hook() Hook { return Hook{Run: h.Command, HookOptions: h.CommandOptions} }
