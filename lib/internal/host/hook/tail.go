package hook

import (
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/redact"
)

const (
	// maxTail is the most bytes of output that an error carries. Every failed host's report has a copy.
	maxTail = 4 << 10
	// tailBuffer is larger, so that a URL is still whole when its secrets are hidden.
	tailBuffer = 4 * maxTail
)

// tail keeps the end of a hook's output.
type tail struct{ data []byte }

func (t *tail) add(p []byte) {
	t.data = append(t.data, p...)
	if len(t.data) > tailBuffer {
		t.data = t.data[:copy(t.data, t.data[len(t.data)-tailBuffer:])]
	}
}

// lines returns the last lines, without a final line break. If they are too long, they begin with "…".
func (t *tail) lines(count int) string {
	text := strings.ReplaceAll(strings.TrimRight(string(t.data), "\r\n"), "\r\n", "\n")
	lines := strings.Split(text, "\n")
	text = redact.Text(strings.ToValidUTF8(strings.Join(lines[max(len(lines)-count, 0):], "\n"), "?"))
	if len(text) <= maxTail {
		return text
	}
	const cut = "…"
	return cut + strings.ToValidUTF8(text[len(text)-maxTail+len(cut):], "")
}

// failure is a hook's error with the end of its output, which is no part of the message.
type failure struct {
	error
	output string
}

func (f failure) Unwrap() error { return f.error }

// HookOutput is how record.Fail finds the output.
func (f failure) HookOutput() string { return f.output }
