package manifest

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

const maxWarnings = 20

// document is a manifest being parsed. It tracks line numbers for error messages.
type document struct {
	templated bool

	written string   // as its author wrote it
	text    string   // with templates expanded
	lines   [][]rune // of text, as YAML counts lines and columns
	origin  []int    // for each line of text, the line of written that it came from

	keyLines map[string]int // the line of text of each key, by its dotted name
	budget   int            // bytes left to decode; aliases can multiply a small file
	depth    int            // of the aliases being followed
	warnings []string

	// unknown has the dotted keys whose values depend on a variable. Only a preview has any.
	unknown map[string]bool
}

func newDocument(text string) *document {
	return &document{
		written: text, text: text, keyLines: map[string]int{}, unknown: map[string]bool{}, budget: MaxSize,
	}
}

// problem is a fault at a key, or in the manifest as a whole.
type problem struct {
	line       int // as written; 0 if unknown
	key, fault string
}

func (p *problem) Error() string {
	text := p.fault
	if p.key != "" {
		text = p.key + ": " + text
	}
	if p.line > 0 {
		text = fmt.Sprintf("line %d: %s", p.line, text)
	}
	return text
}

func invalid(key, fault, fix string) error { return invalidAt(0, key, fault, fix) }

func invalidAt(line int, key, fault, fix string) error {
	return hint.With(&problem{line, key, fault}, "%s", fix)
}

// fail is invalidAt for a line of the expanded text.
func (d *document) fail(line int, key, fault, fix string) error {
	return invalidAt(d.writtenLine(line), key, fault, fix)
}

// locate adds the line of its key to an error that has none.
func (d *document) locate(err error) error {
	if p, ok := errors.AsType[*problem](err); ok && p.line == 0 {
		p.line = d.writtenLine(d.keyLines[p.key])
	}
	return err
}

func (d *document) warn(line int, key, fault string) {
	switch n := len(d.warnings); {
	case n < maxWarnings:
		d.warnings = append(d.warnings, (&problem{d.writtenLine(line), key, fault}).Error())
	case n == maxWarnings:
		d.warnings = append(d.warnings, "further warnings are left out")
	}
}

func (d *document) writtenLine(line int) int {
	if line < 1 || len(d.origin) == 0 {
		return line
	}
	return d.origin[min(line, len(d.origin))-1]
}

// from returns the expanded text from a line and column, both counted from 1, to the line's end.
func (d *document) from(line, column int) []rune {
	if line < 1 || line > len(d.lines) || column < 1 || column > len(d.lines[line-1]) {
		return nil
	}
	return d.lines[line-1][column-1:]
}

// shown makes a key or a pattern safe to print. One that came from a template may be a secret, and is
// hidden.
func (d *document) shown(text string) string {
	if d.templated && len(d.warnings) > maxWarnings && len(d.written) > 1<<16 {
		return "…" // searching a large text for each of very many keys would take minutes
	}
	if d.templated && !strings.Contains(d.written, text) {
		return "(from a template)"
	}
	quoted := strconv.Quote(fmt.Sprintf("%.80s", text))
	return quoted[1 : len(quoted)-1]
}
