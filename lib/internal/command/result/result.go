// Package result prints what st-pack, st-push and st-fleet end with: the job record in a pipe
// or a file, and on a terminal a short summary with the next command.
package result

import (
	"context"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/stretcher/stretcher/lib/internal/command/escape"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/record"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/job"
)

// Width is the most columns that a line for a person takes, unless one word is longer.
const Width = 80

// Printer collects a command's result.
type Printer struct {
	stdout  func() io.Writer
	summary bool
	lines   []string
	next    string
}

// New returns the printer for a command's stdout. With asRecord, a terminal gets the record too.
func New(stdout io.Writer, asRecord bool) *Printer {
	return &Printer{stdout: func() io.Writer { return stdout }, summary: !asRecord && isTerminal(stdout)}
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// IsSummary reports whether a person reads the result.
func (p *Printer) IsSummary() bool { return p.summary }

// StartEarly lets an st-status further down the pipeline know at once that a record will come.
func (p *Printer) StartEarly(ctx context.Context) { p.stdout = startRecordEarly(ctx, p.stdout()) }

// Done says what the command has done: in the summary if there is one, and else in the log.
// next is the command to run now, or "".
func (p *Printer) Done(log *logging.Logger, text, next string) {
	if !p.summary {
		log.Infof("%s", text)
	}
	p.lines, p.next = append(p.lines, text), next
}

// Finish prints the record or the summary, and returns the exit code for the record.
func (p *Printer) Finish(log *logging.Logger, rec *job.Record) int {
	if !p.summary {
		return record.Finish(p.stdout(), log, rec)
	}
	lines := p.lines
	switch {
	case rec.Error != nil && rec.Error.Stage == log.Command(): // the log ends with the error and its remedy
		lines = nil
	case rec.Error != nil:
		lines = []string{"nothing was done: " + rec.Error.Stage + " has failed: " + rec.Error.Message}
	case len(lines) == 0:
		lines = []string{"nothing was done: the job is " + string(rec.Status)}
	case p.next != "":
		lines = append(lines, "next: "+p.next)
	}
	for _, line := range lines {
		_, _ = io.WriteString(p.stdout(), Wrap(escape.Line(redact.Text(line)), "", "  "))
	}
	return record.Finish(io.Discard, log, rec)
}

// Wrap breaks one line of text at spaces, so that it fits in Width. It never breaks a word, such as a URL.
func Wrap(text, firstIndent, indent string) string {
	var out strings.Builder
	line := firstIndent
	for i, word := range strings.Split(text, " ") {
		switch {
		case i == 0:
			line += word
		case utf8.RuneCountInString(line+" "+word) > Width:
			out.WriteString(line + "\n")
			line = indent + word
		default:
			line += " " + word
		}
	}
	return out.String() + line + "\n"
}

// Fold returns the writer for the log. Beside a summary, it wraps the lines of a text log on a terminal.
func (p *Printer) Fold(stderr io.Writer, logFormat string) io.Writer {
	if !p.summary || logFormat == "json" || !isTerminal(stderr) {
		return stderr
	}
	return folder{stderr}
}

// folder wraps what is written to it, which must be whole lines.
type folder struct{ out io.Writer }

func (f folder) Write(lines []byte) (int, error) {
	var text strings.Builder
	for line := range strings.Lines(string(lines)) {
		text.WriteString(Wrap(strings.TrimSuffix(line, "\n"), "", "  "))
	}
	_, err := io.WriteString(f.out, text.String())
	return len(lines), err
}
