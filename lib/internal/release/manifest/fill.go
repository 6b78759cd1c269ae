package manifest

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

var (
	plainValue = regexp.MustCompile(`^\w[\w:/.%+=~@-]*\w$`)
	// preamble is a line that comes before a document's content.
	preamble = regexp.MustCompile(`^(\s*(#.*)?|%.*|---\s*(#.*)?)$`)
	// valueAndComment divides what follows a key's colon.
	valueAndComment = regexp.MustCompile(
		`^([ \t]*)(?:\{\{.*?\}\}|"(?:[^"\\]|\\.)*"|'[^']*'|[^\s#]|\b#|[ \t]+[^\s#])*?([ \t]+#.*)?\s*$`)
	flowToken = regexp.MustCompile(
		`(?s)(?m:(?:^|\s)#[^\n]*)|"(?:\{\{.*?\}\}|[^"\\]|\\.)*"|'[^']*'|\{\{.*?\}\}|[{}\[\],]`)
)

// Fill returns a manifest's text with src and checksum set. All else stays as
// written, comments and template actions included, but as UTF-8 with LF line ends.
// Its errors and warnings are those of Preview.
func Fill(data []byte, src, sum string) (filled []byte, warnings []string, err error) {
	text, err := decodeText(data)
	if err != nil {
		return nil, nil, err
	}
	// Missing keys are added at the end, so that line numbers in messages match the author's file. If
	// a template or a document end marker prevents that, they are added at the start.
	for _, last := range []bool{true, false} {
		filled = []byte(setKey(setKey(text, "src", src, last), "checksum", sum, last))
		m, warned, fault := Preview(filled)
		if fault == nil && (m.Src == src && m.Checksum == sum || slices.Contains(warned, shapeUnknown)) {
			return filled, warned, nil
		}
		if last {
			warnings, err = warned, fault
		}
	}
	if err == nil {
		err = hint.With(errors.New("src and checksum cannot be filled in"),
			"leave both out, or write each on a line of its own, outside any {{ if }}")
	}
	return nil, warnings, err
}

func setKey(text, key, value string, last bool) string {
	quoted := strconv.Quote(value)
	if !plainValue.MatchString(value) {
		value = quoted
	}
	return setSpelled(text, key, value, quoted, last)
}

// setSpelled sets a top-level key to a value that is already YAML. flowValue is for a manifest in braces.
func setSpelled(text, key, value, flowValue string, last bool) string {
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	first := slices.IndexFunc(lines, func(line string) bool { return !preamble.MatchString(line) })
	if first < 0 {
		first = len(lines)
	} else if content := strings.TrimSpace(lines[first]); content[0] == '{' && !strings.HasPrefix(content, "{{") {
		open := len(strings.Join(lines[:first], "\n"))
		open += strings.IndexByte(text[open:], '{')
		return text[:open] + setFlowKey(text[open:], key, flowValue)
	}
	var indent string
	if at := slices.IndexFunc(lines, leadingKey.MatchString); at >= 0 {
		indent = leadingKey.FindStringSubmatch(lines[at])[1]
	}
	if out, found := replaceValues(lines, indent, key, value); found {
		lines = out
	} else if last {
		lines = append(lines, indent+key+": "+value)
	} else {
		lines = slices.Insert(lines, first, indent+key+": "+value)
	}
	return strings.Join(lines, "\n") + "\n"
}

// replaceValues sets a top-level key wherever it stands, and keeps the comment after it.
func replaceValues(lines []string, indent, key, value string) (out []string, found bool) {
	start := regexp.MustCompile(`^(` + indent + `["']?` + key + `["']?[ \t]*:)([ \t].*)?$`)
	inValue := false
	for _, line := range lines {
		content := strings.TrimSpace(line)
		switch parts := start.FindStringSubmatch(line); {
		case parts != nil:
			space, comment := " ", ""
			rest := valueAndComment.FindStringSubmatch(parts[2])
			if strings.HasPrefix(strings.TrimSpace(parts[2]), "#") {
				comment = parts[2]
			} else if rest != nil && strings.TrimSpace(parts[2]) != "" {
				space, comment = rest[1], rest[2]
			}
			line, found, inValue = parts[1]+space+value+comment, true, true
		case content == "" || content[0] == '#':
		case inValue && strings.HasPrefix(line, indent+" ") && (key == labelsKey || !leadingKey.MatchString(line)) &&
			!blockAction.MatchString(line):
			continue // a continuation line of the old value; only the labels have keys of their own
		default:
			inValue = false
		}
		out = append(out, line)
	}
	return out, found
}

// setFlowKey sets a key in JSON, or in YAML's braces. The text begins with the brace.
func setFlowKey(text, key, value string) string {
	start := regexp.MustCompile(`^((?:\s|#.*)*["']?` + key + `["']?\s*:\s*)(?s:.*?)(\s*)$`)
	depth, from := 0, 1
	for _, at := range flowToken.FindAllStringIndex(text, -1) {
		token := text[at[0]:at[1]]
		if depth == 1 && (token == "," || token == "}") {
			if parts := start.FindStringSubmatch(text[from:at[0]]); parts != nil {
				return text[:from] + parts[1] + value + parts[2] + text[at[0]:]
			}
			from = at[1]
		}
		switch token {
		case "{", "[":
			depth++
		case "}", "]":
			depth--
		}
	}
	return "{" + strconv.Quote(key) + ": " + value + ", " + text[1:]
}
