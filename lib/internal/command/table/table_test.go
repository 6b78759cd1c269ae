package table

import (
	"strings"
	"testing"
)

func TestAlignsColumnsAndRemovesControlCharacters(t *testing.T) {
	rows := New("HOST", "STATE")
	rows.Add("web\t1", "ok\n\x1b[2J")
	rows.Add("a", "")
	var out strings.Builder
	const want = "> HOST   STATE\n> web 1  ok  [2J\n> a\n"
	if err := rows.Write(&out, "> "); err != nil || out.String() != want {
		t.Errorf("got %q, %v; want %q", out.String(), err, want)
	}
}
