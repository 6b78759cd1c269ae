package text

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestSlicesAndStreamsDecodeAlike(t *testing.T) {
	for input, want := range map[string]string{
		"":                      "",
		"a":                     "a",
		"aé":                    "aé",
		"\ufeffaé":              "aé",
		"\xff\xfea\x00\xe9\x00": "aé",
		"\xfe\xff\x00a\x00\xe9": "aé",
		"a\x00\xe9\x00":         "aé",
		"\x00a\x00\xe9":         "aé",
		"caf\xe9":               "caf\xe9",
		"ab\x00":                "ab\x00",
	} {
		if got, err := Decode([]byte(input)); err != nil || got != want {
			t.Errorf("Decode(%q) = %q, %v", input, got, err)
		}
		got, err := io.ReadAll(NewReader(iotest.OneByteReader(strings.NewReader(input))))
		if err != nil || string(got) != want {
			t.Errorf("NewReader(%q) gave %q, %v", input, got, err)
		}
	}
}
