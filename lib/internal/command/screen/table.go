package screen

import (
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/escape"
)

const gutter = 2

// Table is a heading and rows. If it is too wide, the cells of its widest columns are cut.
type Table struct {
	Heading []string
	Remarks string // the heading of the rows' remarks
	Rows    []Row
}

// Row is a line of a table, with what belongs below it.
type Row struct {
	Tone  Tone
	Cells []string
	// Remark follows the cells if there is room, and else goes below them. It is never cut.
	Remark string
	// Name is the row's subject. If a cell that holds it is cut, it is repeated in full below the row.
	Name string
	// Below goes on lines of its own.
	Below string
}

// Fits reports whether no cell has to be cut.
func (t Table) Fits() bool { return total(t.widths()) <= Columns }

func (t Table) widths() []int {
	widths := make([]int, len(t.Heading))
	for _, row := range append([]Row{{Cells: t.Heading}}, t.Rows...) {
		for i, cell := range row.Cells {
			widths[i] = max(widths[i], Width(escape.Line(cell)))
		}
	}
	return widths
}

func total(widths []int) int {
	sum := -gutter
	for _, width := range widths {
		sum += width + gutter
	}
	return sum
}

// Table adds a table as a paragraph.
func (p *Page) Table(t Table) {
	widths := t.widths()
	for i := range widths {
		widths[i] = min(widths[i], Columns)
	}
	for total(widths) > Columns {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	heading := Row{Tone: Strong, Cells: t.Heading}
	if total(widths)+gutter+len(t.Remarks) <= Columns {
		heading.Remark = t.Remarks
	}
	p.Gap()
	for _, row := range append([]Row{heading}, t.Rows...) {
		p.row(row, widths)
	}
	p.Gap()
}

func (p *Page) row(row Row, widths []int) {
	var line strings.Builder
	var notes []string
	for i, cell := range row.Cells {
		shown := cut(escape.Line(cell), widths[i])
		line.WriteString(shown + strings.Repeat(" ", max(widths[i]-Width(shown), 0)+gutter))
		if cell == row.Name && shown != escape.Line(cell) {
			notes = append(notes, cell)
		}
	}
	if remark := escape.Line(row.Remark); Width(line.String()+remark) <= Columns {
		line.WriteString(remark)
	} else {
		notes = append(notes, remark)
	}
	p.lines(row.Tone, []string{strings.TrimRight(line.String(), " ")})
	for _, note := range append(notes, row.Below) {
		if note != "" {
			p.Note(Plain, note)
		}
	}
}
