// Package text turns input in UTF-8 or UTF-16, with or without a byte order mark (BOM), into UTF-8.
package text

import (
	"bufio"
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns data as UTF-8 without its BOM. Data that has no BOM and is not
// UTF-16 is returned as it is, even if it is not valid UTF-8.
func Decode(data []byte) (string, error) {
	decoded, _, err := transform.Bytes(decoder(data), data)
	return string(decoded), err
}

// NewReader is Decode for a stream. It waits for the first two bytes.
func NewReader(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	start, _ := buffered.Peek(2) // the next read meets the error or the end again
	return transform.NewReader(buffered, decoder(start))
}

// decoder follows the BOM. Without one, a NUL among the first two bytes means UTF-16,
// because manifests, events and dumps all start with an ASCII character.
func decoder(start []byte) transform.Transformer {
	var withoutBOM transform.Transformer = transform.Nop
	switch bytes.IndexByte(start, 0) {
	case 0:
		withoutBOM = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	case 1:
		withoutBOM = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	}
	return unicode.BOMOverride(withoutBOM)
}
