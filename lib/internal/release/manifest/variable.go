package manifest

import (
	"slices"
	"strings"
)

// HasVariableSrc reports whether src depends on a variable, or may do so. Preview gives
// such a manifest an empty Src, just like one that has only commands.
func HasVariableSrc(data []byte) bool {
	text, err := decodeText(data)
	if err != nil {
		return false
	}
	p := &preview{document: newDocument(text)}
	m, err := p.read()
	unreadable := slices.ContainsFunc(p.warnings, func(w string) bool { return strings.Contains(w, shapeUnknown) })
	return err == nil && m.Src == "" && (p.unknown["src"] || unreadable)
}
