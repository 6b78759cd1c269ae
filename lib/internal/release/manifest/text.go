package manifest

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/stretcher/stretcher/lib/internal/command/text"
)

var webPage = regexp.MustCompile(`(?i)^\s*<(!doctype|html|head|body|\?xml)`)

// decodeText returns a manifest as UTF-8 without a BOM, with LF line ends.
func decodeText(data []byte) (string, error) {
	if len(data) > MaxSize {
		return "", tooLarge("")
	}
	if isArchive(data) {
		return "", invalid("", "this is an archive, not a manifest", "use the YAML file whose src names this archive")
	}
	decoded, err := text.Decode(data)
	if err != nil {
		return "", fmt.Errorf("decode text: %w", err)
	}
	decoded = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimLeft(decoded, "\ufeff"))
	if webPage.MatchString(decoded) {
		return "", invalid("", "this is an HTML or XML page, not a manifest",
			"use the URL of the raw file, and check that it needs no login")
	}
	for i, line := range strings.Split(decoded, "\n") {
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return "", invalidAt(i+1, "", "is not UTF-8 or UTF-16 text", "save the manifest as UTF-8")
		}
	}
	return decoded, nil
}

func isArchive(data []byte) bool {
	for _, magic := range []string{"\x1f\x8b", "BZh9", "\xfd7zXZ", "\x28\xb5\x2f\xfd", "PK\x03\x04"} {
		if bytes.HasPrefix(data, []byte(magic)) {
			return true
		}
	}
	return len(data) >= 512 && bytes.HasPrefix(data[256:], []byte("\x00ustar"))
}

func tooLarge(when string) error {
	return invalid("", strings.TrimSpace(fmt.Sprintf("larger than the limit of %d MiB %s", MaxSize>>20, when)),
		"move long scripts and lists into the archive")
}
