package screen

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/stretcher/stretcher/lib/internal/command/escape"
)

func anyText() *rapid.Generator[string] {
	words := rapid.SampledFrom([]string{
		"a", " ", "state: complete", "日本語", "e\u0301", "👍🏽", "\n", "\x1b[32m", "\xff", "\u202e",
		strings.Repeat("x", 50),
	})
	return rapid.Map(rapid.SliceOfN(words, 0, 40), func(parts []string) string { return strings.Join(parts, "") })
}

func TestNoLineIsTooWideOrHasAControlCharacter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := func() string { return anyText().Draw(t, "text") }
		var p Page
		p.Say(Bad, text())
		p.Quote(text())
		p.Table(Table{Heading: []string{"A", "B"}, Remarks: "C", Rows: []Row{
			{Cells: []string{text(), text()}, Remark: text(), Below: text()},
		}})
		for line := range strings.SplitSeq(p.String(), "\n") {
			if Width(line) > Columns || escape.Line(line) != line {
				t.Fatalf("%d columns: %q", Width(line), line)
			}
		}
	})
}

func TestWrappingLosesOnlySpacesAndIndentsEveryFurtherLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := anyText().Draw(t, "text")
		var p Page
		p.Say(Plain, text)
		joined := strings.ReplaceAll(strings.TrimSuffix(p.String(), "\n"), "\n"+Indent, "")
		if strings.ReplaceAll(joined, " ", "") != strings.ReplaceAll(escape.Line(text), " ", "") {
			t.Fatalf("got %q", p.String())
		}
	})
}

func TestColumnsAlignByDisplayWidth(t *testing.T) {
	var p Page
	p.Table(Table{Heading: []string{"ZONE", "N"}, Rows: []Row{{Cells: []string{"東京都", "1"}}}})
	if want := "ZONE    N\n東京都  1\n\n"; p.String() != want {
		t.Errorf("got %q, want %q", p.String(), want)
	}
}
