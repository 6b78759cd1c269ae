package exclude

import (
	"errors"
	"strings"
)

type byteSet [256]bool

func (s *byteSet) addRange(low, high byte) {
	for c := int(low); c <= int(high); c++ {
		s[c] = true
	}
}

// namedClasses gives each POSIX class as pairs of first and last byte.
var namedClasses = map[string]string{
	"alnum": "09AZaz", "alpha": "AZaz", "blank": "\t\t  ", "cntrl": "\x00\x1f\x7f\x7f",
	"digit": "09", "graph": "!~", "lower": "az", "print": " ~",
	"punct": "!/:@[`{~", "space": "\t\r  ", "upper": "AZ", "xdigit": "09AFaf",
}

// parseClass reads what follows a "[", up to and including its "]".
func parseClass(text string) (set *byteSet, rest string, err error) {
	set = new(byteSet)
	negated := strings.HasPrefix(text, "!") || strings.HasPrefix(text, "^")
	if negated {
		text = text[1:]
	}
	for first := true; first || !strings.HasPrefix(text, "]"); first = false {
		if text == "" {
			return nil, "", errors.New(`its "[" is never closed`)
		}
		text, err = set.addItem(text)
		if err != nil {
			return nil, "", err
		}
	}
	for c := range set {
		set[c] = set[c] != negated
	}
	return set, text[1:], nil
}

// addItem adds the named class, range or single byte that text starts with.
func (s *byteSet) addItem(text string) (rest string, err error) {
	if inner, ok := strings.CutPrefix(text, "[:"); ok {
		inner, rest, _ = strings.Cut(inner, "]")
		if name, ok := strings.CutSuffix(inner, ":"); ok {
			pairs, known := namedClasses[name]
			if !known {
				return "", errors.New("it names an unknown character class")
			}
			for ; pairs != ""; pairs = pairs[2:] {
				s.addRange(pairs[0], pairs[1])
			}
			return rest, nil
		}
	}
	low, rest := cutByte(text)
	s[low] = true // even where it starts a range that runs backwards
	if len(rest) > 1 && rest[0] == '-' && rest[1] != ']' {
		var high byte
		high, rest = cutByte(rest[1:])
		s.addRange(low, high)
	}
	return rest, nil
}

// cutByte takes the first byte of text, which a backslash may escape.
func cutByte(text string) (byte, string) {
	if text[0] == '\\' && len(text) > 1 {
		text = text[1:]
	}
	return text[0], text[1:]
}
