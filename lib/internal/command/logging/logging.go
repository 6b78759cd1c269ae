// Package logging writes a command's log, as text or as JSON lines.
package logging

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"

	"github.com/stretcher/stretcher/lib/internal/command/escape"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
)

// Logger is safe for concurrent use. It hides the secrets of every URL in a message, escapes
// control characters, and ignores write errors: a closed stderr must stop nothing.
type Logger struct {
	command string

	mu   sync.Mutex
	out  io.Writer
	json *slog.Logger
	copy io.Writer
}

// New returns the logger of a command. The format is "json", or else text.
func New(out io.Writer, command, format string) *Logger {
	l := &Logger{command: command, out: out, copy: io.Discard}
	if format == "json" {
		l.json = slog.New(slog.NewJSONHandler(jsonWriter{out}, nil)).With("command", command)
	}
	return l
}

// Command is the name that the logger writes under.
func (l *Logger) Command() string { return l.command }

// CopyTo sends all that is logged from now on to w as well, always as text.
func (l *Logger) CopyTo(w io.Writer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.copy = w
}

// Infof logs a step.
func (l *Logger) Infof(format string, args ...any) {
	l.log(slog.LevelInfo, text{content: fmt.Sprintf(format, args...)}, text{})
}

// InfoLines logs a step that quotes a script, and indents all lines but the first.
func (l *Logger) InfoLines(message string) {
	l.log(slog.LevelInfo, text{strings.ReplaceAll(message, "\n", continuation+" "), true}, text{})
}

// Warnf logs something that deserves a look but fails nothing.
func (l *Logger) Warnf(format string, args ...any) {
	l.log(slog.LevelWarn, text{content: fmt.Sprintf(format, args...)}, text{})
}

// Warn logs an error that fails nothing, if there is one.
func (l *Logger) Warn(err error) {
	if err != nil {
		l.Warnf("%v", err)
	}
}

// Error logs a failure, with its hint if it has one.
func (l *Logger) Error(err error) {
	l.log(slog.LevelError, text{content: err.Error()}, text{hint.Of(err), hint.Multiline(err)})
}

func (l *Logger) log(level slog.Level, message, remedy text) {
	message.content, remedy.content = redact.Text(message.content), redact.Text(remedy.content)
	lines := l.command + ": "
	if level == slog.LevelWarn {
		lines += "warning: "
	}
	lines += message.printable() + "\n"
	var attrs []slog.Attr
	if remedy.content != "" {
		lines += "hint: " + remedy.printable() + "\n"
		attrs = append(attrs, slog.String("hint", remedy.content))
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = io.WriteString(l.copy, lines)
	if l.json != nil {
		l.json.LogAttrs(context.Background(), level, message.content, attrs...)
	} else {
		_, _ = io.WriteString(l.out, lines)
	}
}

// text is a message or a hint.
type text struct {
	content string
	// multiline keeps the newlines that an indent follows. It is never set for text with a name in it,
	// where they could forge a line.
	multiline bool
}

// continuation starts a further line of a multiline text.
const continuation = "\n   "

// printable escapes every control character but the newline of a continuation.
func (t text) printable() string {
	if !t.multiline {
		return escape.Line(t.content)
	}
	lines := strings.Split(t.content, continuation)
	for i, line := range lines {
		lines[i] = escape.Line(line)
	}
	return strings.Join(lines, continuation)
}

// jsonWriter escapes the control characters that slog leaves. slog writes one whole line at a time.
type jsonWriter struct{ out io.Writer }

func (w jsonWriter) Write(line []byte) (int, error) {
	_, err := io.WriteString(w.out, escape.JSON(string(line)))
	return len(line), err
}
