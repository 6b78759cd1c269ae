// Package escape makes text from outside, such as a node's or a file's name, safe to print.
package escape

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line returns text as one line that a terminal only displays. Control characters and bytes that are not
// UTF-8 are written as Go writes them: \n, \x1b, \u202e. Backslashes stay, so a second call changes nothing.
func Line(text string) string {
	return replace(text, func(char string) string {
		quoted := strconv.QuoteToASCII(char)
		return quoted[1 : len(quoted)-1]
	})
}

// JSON escapes the control characters that an encoder leaves in strings: DEL, C1 and the
// bidirectional marks. The result decodes to the same value.
func JSON(encoded string) string {
	return replace(encoded, func(char string) string {
		r, _ := utf8.DecodeRuneInString(char)
		if r < ' ' { // the encoder has escaped these in strings, so this is white space between values
			return char
		}
		return fmt.Sprintf(`\u%04x`, r)
	})
}

// replace calls escaped for each control character and each invalid byte.
func replace(text string, escaped func(char string) string) string {
	var out strings.Builder
	copied := 0
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		if isControl(r) || r == utf8.RuneError && size == 1 {
			out.WriteString(text[copied:i])
			out.WriteString(escaped(text[i : i+size]))
			copied = i + size
		}
		i += size
	}
	if copied == 0 {
		return text
	}
	return out.String() + text[copied:]
}

// isControl also counts the characters that reorder text or break a line.
func isControl(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// JSONWriter applies JSON to every write, each of which must hold whole characters, as those of a json.Encoder do.
type JSONWriter struct{ Out io.Writer }

func (w JSONWriter) Write(encoded []byte) (int, error) {
	_, err := io.WriteString(w.Out, JSON(string(encoded)))
	return len(encoded), err
}
