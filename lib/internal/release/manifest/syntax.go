package manifest

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

const quoteFix = "put the whole value in single quotes"

var (
	jsonString  = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	lineBreak   = regexp.MustCompile("\r\n|[\n\r\u0085\u2028\u2029]")
	errorPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	leadingKey  = regexp.MustCompile(`^(\s*)"?([\w-]+)"?:(\s|$)`)
	lineStart   = regexp.MustCompile(`^\s*(-\s+|"?[\w-]+"?:\s+)?`)
	starredWord = regexp.MustCompile(`(^|[\[,]\s*)\*`)
)

// parseYAML returns the top node of the manifest's one YAML document.
func (d *document) parseYAML() (*yaml.Node, error) {
	text := jsonAsYAML(d.text)
	lines := lineBreak.Split(text, -1)
	for _, line := range lines {
		d.lines = append(d.lines, []rune(line))
	}
	roots, err := parseDocuments(text)
	switch {
	case err != nil:
		return nil, d.syntaxError(lines)
	case len(roots) == 0:
		return nil, invalid("", "the manifest is empty", "give src, checksum and dest, or commands to run")
	case len(roots) > 1:
		return nil, d.fail(roots[1].Line, "", "a second YAML document begins",
			"remove the --- above it; a manifest is one document")
	}
	return roots[0], nil
}

// parseDocuments leaves out the empty documents that a stray "---" makes.
func parseDocuments(text string) (roots []*yaml.Node, err error) {
	dec := yaml.NewDecoder(strings.NewReader(text))
	for {
		var doc yaml.Node
		if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		if len(doc.Content) > 0 && !isNull(doc.Content[0]) {
			roots = append(roots, doc.Content[0])
		}
	}
}

// jsonAsYAML rewrites what JSON allows and the YAML parser does not: tabs, \/ and surrogate pairs.
// Text that is not JSON is returned unchanged.
func jsonAsYAML(text string) string {
	if !json.Valid([]byte(text)) {
		return text
	}
	return jsonString.ReplaceAllStringFunc(strings.ReplaceAll(text, "\t", " "), func(quoted string) string {
		var value string
		if json.Unmarshal([]byte(quoted), &value) != nil {
			return quoted
		}
		return strconv.Quote(value)
	})
}

// syntaxError explains why lines are not YAML. The parser names the start of the enclosing block, or
// no line at all, so a binary search finds the shortest prefix that fails with the same error. Its
// last line is the one at fault.
func (d *document) syntaxError(lines []string) error {
	failure := func(count int) string {
		if _, err := parseDocuments(strings.Join(lines[:count], "\n") + "\n"); err != nil {
			return err.Error()
		}
		return ""
	}
	whole := failure(len(lines))
	at := sort.Search(len(lines)-1, func(i int) bool { return failure(i+1) == whole })
	fault, fix := diagnose(lines[at], errorPrefix.ReplaceAllString(whole, ""))
	for _, suspect := range []int{at, max(at-1, 0), 0} {
		for _, s := range commonMistakes {
			if s.line.MatchString(lines[suspect]) {
				at, fault, fix = suspect, s.fault, s.fix
			}
		}
	}
	line := d.writtenLine(at + 1)
	written := strings.Split(d.written, "\n")
	if d.templated && line <= len(written) && strings.Contains(written[line-1], "{{") {
		fix = `quote what the template inserts: "{{ env "NAME" | json_escape }}"`
	}
	return invalidAt(line, keyAt(d.written, line), fault, fix)
}

// commonMistakes are lines that YAML accepts as plain text, so that the parser fails only on a later
// line.
var commonMistakes = []struct {
	line       *regexp.Regexp
	fault, fix string
}{
	{regexp.MustCompile("^```"), "a Markdown code fence is not YAML", "remove the ``` lines"},
	{regexp.MustCompile(`^\s*(//|/\*)`), "this is not a YAML comment", "start a comment with #"},
	{regexp.MustCompile(`^[\w-]+:\S`), "no space follows the colon", `write "key: value"`},
	{
		regexp.MustCompile(`^\s*(-|[\w-]+:)?\x{a0}`), "a no-break space stands where YAML needs a plain one",
		"type the spaces of this line again",
	},
}

func diagnose(line, message string) (fault, fix string) {
	start := lineStart.FindString(line)
	value := line[len(start):]
	switch {
	case strings.Contains(start, "\t"):
		return "a tab is used to indent", "indent with spaces only"
	case strings.HasPrefix(message, "unknown anchor"),
		starredWord.MatchString(value): // the parser's message would show the value
		return "a value that starts with * is read as a YAML alias", "put it in quotes, as in '*.pid'"
	case strings.Contains(message, "escape"), strings.Contains(message, "hexdecimal"):
		return "a backslash in double quotes starts an escape that YAML does not know", quoteFix
	case strings.Contains(message, "end of stream"):
		return "a quote is never closed", "close it; inside single quotes, write ' as ''"
	case strings.Contains(message, "mapping values") && strings.Contains(value+" ", ": "):
		return `a value with ": " in it is read as a key`, quoteFix
	case value != "" && strings.ContainsAny(value[:1], "[{&!|>%@`\"'"):
		return "not valid YAML: " + message, "close every bracket and quote; if the value is plain text, " + quoteFix
	}
	return "not valid YAML: " + message, `check the indentation, and that a space follows each "key:" and "-"`
}

// keyAt names the key that a line belongs to, from the indentation alone, for text that does not parse.
func keyAt(text string, line int) string {
	lines := strings.Split(text, "\n")
	if line < 1 || line > len(lines) {
		return ""
	}
	var path []string
	indent := len(text)
	for i := line - 1; i >= 0 && indent > 0; i-- {
		if key := leadingKey.FindStringSubmatch(lines[i]); key != nil && len(key[1]) < indent {
			path, indent = append([]string{key[2]}, path...), len(key[1])
		}
	}
	return strings.Join(path, ".")
}
