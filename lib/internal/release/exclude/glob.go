package exclude

import (
	"errors"
	"strings"
)

// glob is a compiled pattern. It matches bytes, not characters.
type glob struct {
	steps []step
	tail  []byte // the literal suffix, which rules out most paths quickly
}

type step struct {
	kind stepKind
	char byte
	set  *byteSet
}

type stepKind uint8

const (
	literal    stepKind = iota // the byte char
	oneOf                      // a byte of set, but no slash
	anyByte                    // ?
	star                       // *
	doubleStar                 // **
)

func compile(pattern string) (glob, error) {
	var g glob
	escapes := strings.ContainsAny(pattern, "*?[")
	for pattern != "" {
		s, rest := step{char: pattern[0]}, pattern[1:]
		switch {
		case s.char == '\\' && escapes:
			if rest == "" {
				return glob{}, errors.New("it ends in a backslash")
			}
			s.char, rest = rest[0], rest[1:]
		case s.char == '?':
			s.kind = anyByte
		case strings.HasPrefix(pattern, "**"):
			s.kind, rest = doubleStar, strings.TrimLeft(rest, "*")
		case s.char == '*':
			s.kind = star
		case s.char == '[':
			var err error
			s.set, rest, err = parseClass(rest)
			if err != nil {
				return glob{}, err
			}
			s.kind = oneOf
		}
		g.tail = append(g.tail, s.char)
		if s.kind != literal {
			g.tail = nil
		}
		g.steps, pattern = append(g.steps, s), rest
	}
	return g, nil
}

func (s step) accepts(c byte) bool {
	if s.kind == literal {
		return c == s.char
	}
	return c != '/' && (s.kind == anyByte || s.set[c])
}

// matches reports whether the glob matches all of text. After a mismatch it backtracks only to the
// latest *, or else to the latest **, because these can absorb whatever an earlier one could. That
// keeps the time polynomial.
func (g *glob) matches(text []byte) bool {
	type place struct{ step, text int }
	var at, afterStar, afterDouble place // a step of 0 means that there is no such star
	for {
		if at.step == len(g.steps) {
			if at.text == len(text) {
				return true
			}
		} else if s := g.steps[at.step]; s.kind == star {
			at.step++
			afterStar = at
			continue
		} else if s.kind == doubleStar {
			at.step++
			afterStar, afterDouble = place{}, at
			continue
		} else if at.text < len(text) && s.accepts(text[at.text]) {
			at = place{at.step + 1, at.text + 1}
			continue
		}

		switch {
		case afterStar.step > 0 && afterStar.text < len(text) && text[afterStar.text] != '/':
			afterStar.text++
			at = afterStar
		case afterDouble.step > 0 && afterDouble.text < len(text):
			afterDouble.text++
			at, afterStar = afterDouble, place{}
		default:
			return false
		}
	}
}
