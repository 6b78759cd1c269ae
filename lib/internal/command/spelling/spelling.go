// Package spelling finds what a misspelled name was meant to be.
package spelling

import (
	"strings"
	"unicode"
)

// Nearest returns the known name that name is a likely misspelling of, or "".
func Nearest(name string, known []string) string {
	name = letters(name)
	for typos := range 3 {
		for _, candidate := range known {
			if (typos < 2 || len(candidate) > 6) && withinEdits(typos, name, letters(candidate)) {
				return candidate
			}
		}
	}
	return ""
}

// letters drops case and separators, so that destMode and dest-mode equal dest_mode.
func letters(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// withinEdits reports whether at most typos insertions, deletions, changes or swaps of neighbours turn
// a into b.
func withinEdits(typos int, a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" || typos == 0 {
		return len(a)+len(b) <= typos
	}
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	return withinEdits(typos-1, a[1:], b) || withinEdits(typos-1, a, b[1:]) || withinEdits(typos-1, a[1:], b[1:]) ||
		swapped && withinEdits(typos-1, a[2:], b[2:])
}
