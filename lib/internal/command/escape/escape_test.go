package escape

import (
	"encoding/json"
	"testing"
)

func TestLine(t *testing.T) {
	const ordinary = "caf\u00e9 \u65e5\u672c \u05e9\u05dc\u05d5\u05dd \U0001f469\u200d\U0001f4bb \ufffd C:\\new \"a\""
	for text, want := range map[string]string{
		ordinary:                         ordinary,
		"a\r\nb\tc\x00":                  `a\r\nb\tc\x00`,
		"\x1b[2J\a\x7f":                  `\x1b[2J\a\x7f`,
		"\u009b2J\u0085":                 `\u009b2J\u0085`,
		"\u202egpj\u2066\u200f\u061c.sh": `\u202egpj\u2066\u200f\u061c.sh`,
		"a\u2028b\u2029":                 `a\u2028b\u2029`,
		"caf\xe9 \x9b \xe2\x80":          `caf\xe9 \x9b \xe2\x80`,
	} {
		if got := Line(text); got != want || Line(got) != want {
			t.Errorf("Line(%+q) is %+q, and then %+q; want %+q", text, got, Line(got), want)
		}
	}
}

func TestJSONKeepsTheValue(t *testing.T) {
	const value = "\u00e9\n\x7f\\\u009b\u202e"
	encoded, _ := json.Marshal(value)
	got := JSON(string(encoded) + "\n")
	if want := "\"\u00e9" + `\n\u007f\\\u009b\u202e"` + "\n"; got != want {
		t.Errorf("got %+q, want %+q", got, want)
	}
	var decoded string
	if err := json.Unmarshal([]byte(got), &decoded); err != nil || decoded != value {
		t.Errorf("it decodes to %+q, %v", decoded, err)
	}
}
