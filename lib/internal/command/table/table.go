// Package table prints the aligned tables of every command.
package table

import (
	"io"
	"strings"
	"text/tabwriter"

	"github.com/stretcher/stretcher/lib/internal/command/escape"
)

// Table is a heading and rows.
type Table struct{ rows [][]string }

// New returns a table with this heading.
func New(heading ...string) *Table { return &Table{rows: [][]string{heading}} }

// Add appends a row.
func (t *Table) Add(cells ...string) { t.rows = append(t.rows, cells) }

// Write prints each line after indent. Cells may come from other hosts, so
// control characters in them are escaped.
func (t *Table) Write(out io.Writer, indent string) error {
	var aligned, text strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range t.rows {
		for _, cell := range row {
			_, _ = io.WriteString(w, escape.Line(cell)+"\t")
		}
		_, _ = io.WriteString(w, "\n")
	}
	_ = w.Flush() // to memory
	for line := range strings.Lines(aligned.String()) {
		text.WriteString(indent + strings.TrimRight(line, " \n") + "\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}

// Printable escapes a line that is printed beside a table, as Write does a cell.
func Printable(text string) string { return escape.Line(text) }
