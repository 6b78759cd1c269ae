// Package exclude decides which paths a deploy leaves alone, by rsync's exclude rules.
package exclude

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

// maxPattern is the length of the longest path. It bounds the cost of a match.
const maxPattern = 4096

// Filter is an ordered list of rules. It never changes, so it is safe for
// concurrent use. A nil Filter excludes nothing.
type Filter struct {
	rules    []rule
	patterns []string
}

// New compiles the lines of an exclude_from file, and then the patterns of
// excludes. The warnings name the patterns that are unlikely to do what was meant.
func New(fromFile []byte, patterns []string) (f *Filter, warnings []string, err error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), fromFile)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return nil, nil, hint.With(errors.New("the list of patterns is not text"),
			"save it as UTF-8, with one pattern a line")
	}
	var all []string
	for line := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == '\n' || r == '\r' }) {
		if line[0] != '#' && line[0] != ';' {
			all = append(all, line)
		}
	}
	f = &Filter{patterns: append(all, patterns...)}
	for _, pattern := range f.patterns {
		warning, err := f.add(pattern)
		if err != nil {
			return nil, nil, err
		}
		if warning != "" {
			warnings = append(warnings, fmt.Sprintf("pattern %q %s", pattern, warning))
		}
	}
	return f, warnings, nil
}

// Patterns returns all of the filter's patterns. Passing them to New rebuilds the filter.
func (f *Filter) Patterns() []string {
	if f == nil {
		return nil
	}
	return f.patterns
}

// add appends one rule, and returns a warning if it is unlikely to do what was meant.
func (f *Filter) add(line string) (warning string, err error) {
	switch {
	case line == "":
		return "", nil
	case line == "!":
		f.rules = nil
		return "", nil
	case line == "+ " || line == "- ":
		return "", hint.With(fmt.Errorf("rule %q has no pattern", line),
			"put a pattern after the sign, or remove the rule")
	case len(line) > maxPattern:
		return "", fmt.Errorf("a pattern is longer than the limit of %d bytes", maxPattern)
	}
	pattern, include := strings.CutPrefix(line, "+ ")
	if !include {
		pattern = strings.TrimPrefix(line, "- ")
	}
	r, err := newRule(pattern, include)
	if err != nil {
		return "matches nothing: " + err.Error(), nil // rsync accepts such a rule too
	}
	f.rules = append(f.rules, r)
	return warningFor(pattern), nil
}

func warningFor(pattern string) string {
	switch {
	case strings.HasPrefix(pattern, "./"):
		return `matches nothing: write "/" for the top, not "./"`
	case pattern == "/" || strings.Contains(pattern, "//"):
		return "matches nothing: it has an empty path component"
	case strings.Contains("/"+pattern+"/", "/./") || strings.Contains("/"+pattern+"/", "/../"):
		return `matches nothing: no path has "." or ".." as a component`
	case pattern[0] == '!':
		return `matches only names that begin with "!": to include, put a "+ PATTERN" rule first`
	case strings.Trim(pattern, " \t") != pattern:
		return "begins or ends with a space, which has to match too"
	}
	return ""
}

// Excluded reports whether the first rule that matches path excludes it. The path is relative to the
// top and has no leading slash. Its parents are not checked: the caller does not enter an excluded
// directory.
func (f *Filter) Excluded(path string, isDir bool) bool {
	if f == nil || len(f.rules) == 0 || path == "" || path == "." {
		return false
	}
	var buf [256]byte
	framed := append(append(append(buf[:0], '/'), path...), '/')
	for i := range f.rules {
		if r := &f.rules[i]; r.matches(framed, isDir) {
			return !r.include
		}
	}
	return false
}
