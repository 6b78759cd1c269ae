package table

import (
	"strings"
	"testing"
)

func TestAlignsColumnsAndEscapesControlCharacters(t *testing.T) {
	rows := New("HOST", "STATE")
	rows.Add("web\t1", "ok\n\x1b[2J")
	rows.Add("a", "")
	rows.Add("\xff", "\u202e\u009b")
	var out strings.Builder
	const want = `> HOST    STATE
> web\t1  ok\n\x1b[2J
> a
> \xff    \u202e\u009b
`
	if err := rows.Write(&out, "> "); err != nil || out.String() != want {
		t.Errorf("got %q, %v; want %q", out.String(), err, want)
	}
}
