package dump

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
)

// jsonSplitter only finds where objects end. encoding/json checks the syntax of each
// item, and of the enclosing document, in which each item has been replaced by a 0.
type jsonSplitter struct {
	emit func(piece) error

	text             []byte // the document so far, then the item being read
	item             int    // where that item starts in text, or 0
	depth, listDepth int    // listDepth is that of the items, while in their array
	isList           bool
	kind             string
	quoted, escaped  bool
	line             int
	docLine          int
	itemLine         int
}

// scan takes a line or a part of one. If the document ends in it, scan returns what follows.
func (s *jsonSplitter) scan(part []byte, line int) (rest []byte, err error) {
	s.line = line
	for !s.quoted && len(part) > 4 && string(part[:4]) == "    " { // half of a dump is indentation
		part = part[4:]
	}
	for i := 0; i < len(part); i++ {
		switch c := part[i]; {
		case s.quoted:
			i += s.copyString(part[i:]) - 1
		case c == ' ' || c == '\n' || c == '\t' || c == '\r':
			// Space is dropped, except where that would join two words.
			if n := len(s.text); n > 0 && isWord(s.text[n-1]) {
				s.text = append(s.text, ' ')
			}
		case c == '{' || c == '[':
			s.open(c)
		case c == '}' || c == ']':
			if err := s.close(c); err != nil || s.depth == 0 {
				return part[i+1:], err
			}
		default:
			s.quoted = c == '"'
			s.text = append(s.text, c)
		}
	}
	if s.quoted && bytes.HasSuffix(part, []byte("\n")) {
		return nil, fmt.Errorf("line %d ends inside a JSON string: it was cut, wrapped or interrupted", line)
	}
	return nil, nil
}

// copyString copies up to the end of the open string or of part, and returns how many bytes that is.
func (s *jsonSplitter) copyString(part []byte) int {
	n, escaped := len(part), s.escaped
	for i, c := range part {
		if c == '"' && !escaped {
			n, s.quoted = i+1, false
			break
		}
		escaped = !escaped && c == '\\'
	}
	s.text, s.escaped = append(s.text, part[:n]...), escaped
	return n
}

func isWord(c byte) bool { return c >= '0' && c <= '9' || c >= 'a' && c <= 'z' }

func (s *jsonSplitter) open(c byte) {
	switch {
	case s.depth == 0:
		s.docLine, s.isList, s.kind = s.line, c == '[', ""
		if s.isList {
			s.listDepth = 1
		}
	case s.depth == s.listDepth:
		s.item, s.itemLine = len(s.text), s.line
	case s.depth == 1 && c == '[' && bytes.HasSuffix(s.text, []byte(`"items":`)):
		s.listDepth, s.isList, s.kind = 2, true, itemKind(slices.Concat(s.text, []byte("0}")))
	}
	s.depth++
	s.text = append(s.text, c)
}

func (s *jsonSplitter) close(c byte) error {
	s.text = append(s.text, c)
	s.depth--
	if s.depth < s.listDepth {
		s.listDepth = 0
	}
	switch s.depth {
	case 0:
		return s.endDocument()
	case s.listDepth:
		item := piece{text: bytes.Clone(s.text[s.item:]), line: s.itemLine, kind: s.kind}
		item.early = s.kind == "" && s.listDepth > 1
		s.text = append(s.text[:s.item], '0', ' ')
		return s.emit(item)
	}
	return nil
}

func (s *jsonSplitter) endDocument() error {
	text := bytes.Clone(s.text)
	s.text = s.text[:0]
	if !s.isList {
		return s.emit(piece{text: text, line: s.docLine})
	}
	var e envelope
	var err error
	if text[0] == '[' {
		err = json.Unmarshal(text, new([]int))
	} else {
		err = json.Unmarshal(text, &e)
	}
	if err != nil {
		return fmt.Errorf("list at line %d: %w", s.docLine, err)
	}
	return e.end(s.emit)
}
