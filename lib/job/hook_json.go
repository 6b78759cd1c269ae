package job

import "encoding/json"

// commandsJSON is Commands as a record has it, with each hook's options beside its command.
type commandsJSON struct {
	Pre      []Hook            `json:"pre,omitempty"`
	Post     []Hook            `json:"post,omitempty"`
	Success  []Hook            `json:"success,omitempty"`
	Failure  []Hook            `json:"failure,omitempty"`
	Rollback []Hook            `json:"rollback,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
	Timeout  Duration          `json:"timeout,omitempty"`

	ReportLines int `json:"report_lines,omitempty"`
}

func (c Commands) asJSON() *commandsJSON {
	return &commandsJSON{
		Pre: c.Hooks(PreHooks), Post: c.Hooks(PostHooks), Success: c.Hooks(SuccessHooks),
		Failure: c.Hooks(FailureHooks), Rollback: c.Hooks(RollbackHooks), Env: c.Env, Timeout: c.Timeout,
		ReportLines: c.ReportLines,
	}
}

// MarshalJSON implements json.Marshaler.
func (c Commands) MarshalJSON() ([]byte, error) { return encode(c.asJSON()) }

// UnmarshalJSON implements json.Unmarshaler.
func (c *Commands) UnmarshalJSON(data []byte) error {
	j := c.asJSON()
	if err := json.Unmarshal(data, j); err != nil {
		return err
	}
	c.SetHooks(PreHooks, j.Pre)
	c.SetHooks(PostHooks, j.Post)
	c.SetHooks(SuccessHooks, j.Success)
	c.SetHooks(FailureHooks, j.Failure)
	c.SetHooks(RollbackHooks, j.Rollback)
	c.Env, c.Timeout, c.ReportLines = j.Env, j.Timeout, j.ReportLines
	return nil
}

// healthJSON is Health as a record has it, with the command as a hook.
type healthJSON struct {
	URL      string   `json:"url,omitempty"`
	Command  Hook     `json:"command,omitzero"`
	Interval Duration `json:"interval,omitempty"`
	Timeout  Duration `json:"timeout,omitempty"`
	Stable   Duration `json:"stable,omitempty"`
	Headers  *Headers `json:"headers,omitempty"`
	Insecure bool     `json:"insecure,omitempty"`
}

func (h Health) asJSON() *healthJSON {
	return &healthJSON{h.URL, h.Hook(), h.Interval, h.Timeout, h.Stable, h.Headers, h.Insecure}
}

// MarshalJSON implements json.Marshaler.
func (h Health) MarshalJSON() ([]byte, error) { return encode(h.asJSON()) }

// UnmarshalJSON implements json.Unmarshaler.
func (h *Health) UnmarshalJSON(data []byte) error {
	j := h.asJSON()
	if err := json.Unmarshal(data, j); err != nil {
		return err
	}
	*h = Health{j.URL, j.Command.Run, j.Interval, j.Timeout, j.Stable, j.Headers, j.Insecure, j.Command.HookOptions}
	return nil
}
