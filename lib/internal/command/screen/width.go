package screen

import (
	"strings"

	"github.com/rivo/uniseg"
)

// Width is the number of columns that an escaped text takes.
func Width(text string) int { return uniseg.StringWidth(text) }

// head returns as many whole characters from the start of text as fit in width.
func head(text string, width int) string {
	for chars := uniseg.NewGraphemes(text); chars.Next(); {
		width -= chars.Width()
		if width < 0 {
			end, _ := chars.Positions()
			return text[:end]
		}
	}
	return text
}

// cut shortens a text in its middle, since names tend to differ at one end or the other.
func cut(text string, width int) string {
	const dots = "..."
	if Width(text) <= width {
		return text
	}
	start := head(text, (width-len(dots)+1)/2)
	room := width - len(dots) - Width(start)
	end := text[len(head(text, Width(text)-room)):]
	if Width(end) > room { // a wide character lies across the cut
		_, end, _, _ = uniseg.FirstGraphemeClusterInString(end, -1)
	}
	return start + dots + end
}

// wrap breaks a text at spaces, and within a word that no line has room for. The first line
// starts with first, and the others with next.
func wrap(text, first, next string) []string {
	var lines []string
	for prefix := first; ; prefix = next {
		line := head(text, Columns-len(prefix))
		if line == text {
			return append(lines, strings.TrimRight(prefix+line, " "))
		}
		if space := strings.LastIndexByte(text[:len(line)+1], ' '); space > 0 {
			line = line[:space]
		}
		if line == "" { // one character is wider than a line
			line = string([]rune(text)[:1])
		}
		lines = append(lines, strings.TrimRight(prefix+line, " "))
		text = strings.TrimLeft(text[len(line):], " ")
		if text == "" {
			return lines
		}
	}
}
