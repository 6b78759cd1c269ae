package dump

import (
	"bytes"
	"fmt"

	"sigs.k8s.io/yaml"
)

// yamlSplitter splits a stream into documents at "---" and "...", and a list into
// items at its dashes, so that each object is parsed by itself.
type yamlSplitter struct {
	emit func(piece) error

	doc, item piece
	firstKey  []byte // of the document, with its colon
	inItems   bool
	isList    bool
	indent    int // of the items' dashes, or -1 before the first
}

// startsWith reports whether a line begins with a word.
func startsWith(line []byte, word string) bool {
	rest, ok := bytes.CutPrefix(line, []byte(word))
	return ok && (len(rest) == 0 || rest[0] <= ' ')
}

func isBlank(text []byte) bool {
	text = bytes.TrimSpace(text)
	return len(text) == 0 || text[0] == '#'
}

func (s *yamlSplitter) add(line []byte, number int) error {
	if startsWith(line, "---") || startsWith(line, "...") {
		if err := s.endDocument(); err != nil {
			return err
		}
		line = bytes.TrimLeft(line[3:], " ")
	}
	if s.firstKey != nil && bytes.HasPrefix(line, s.firstKey) { // files were joined without a separator
		if err := s.endDocument(); err != nil {
			return err
		}
	}
	content := bytes.TrimLeft(line, " ")
	indent, blank, dash := len(line)-len(content), isBlank(content), startsWith(content, "-")
	if s.doc.line == 0 {
		if blank || line[0] == '%' {
			return nil
		}
		s.doc, s.inItems, s.isList, s.indent = piece{line: number, yaml: true}, dash, dash, -1
		if colon := bytes.IndexByte(line, ':'); colon > 0 && isLetter(line[0]) {
			s.firstKey = bytes.Clone(line[:colon+1])
		}
	}
	if s.inItems {
		switch {
		case dash && (s.indent < 0 || indent == s.indent):
			err := s.endItem()
			line[indent] = ' '
			s.indent, s.item = indent, piece{text: line, line: number, yaml: true, kind: s.doc.kind}
			s.item.early = s.doc.kind == "" && s.doc.text != nil
			return err
		case blank && s.indent < 0:
			return nil
		case blank || s.indent >= 0 && indent > s.indent:
			s.item.text = append(s.item.text, line...)
			return nil
		}
		s.inItems = false
		if err := s.endItem(); err != nil {
			return err
		}
	}
	if rest, ok := bytes.CutPrefix(line, []byte("items:")); ok && isBlank(rest) {
		head, _ := s.doc.json() // endDocument reports a syntax error
		s.inItems, s.isList, s.indent, s.doc.kind = true, true, -1, itemKind(head)
	}
	s.doc.text = append(s.doc.text, line...)
	return nil
}

func (s *yamlSplitter) endItem() error {
	item := s.item
	s.item = piece{}
	if item.text == nil {
		return nil
	}
	return s.emit(item)
}

func (s *yamlSplitter) endDocument() error {
	doc := s.doc
	s.doc, s.inItems, s.firstKey = piece{}, false, nil
	if err := s.endItem(); err != nil || doc.text == nil {
		return err
	}
	if s.isList && s.indent >= 0 {
		var e envelope
		err := checkAliases(doc.text)
		if err == nil {
			err = yaml.Unmarshal(doc.text, &e)
		}
		if err != nil {
			return fmt.Errorf("list at line %d: %w", doc.line, err)
		}
		// kubectl prints a list's kind after its items, so a cut list lacks it.
		if !bytes.HasSuffix([]byte(e.Kind), []byte("List")) {
			return errTruncated
		}
		return e.end(s.emit)
	}
	// The document may still be a list, written in flow style.
	text, err := doc.json()
	switch {
	case err != nil:
		return fmt.Errorf("document at line %d: %w", doc.line, err)
	case text[0] != '{' && text[0] != '[':
		return notAnObject(doc.line)
	}
	flow := jsonSplitter{emit: s.emit}
	_, err = flow.scan(text, doc.line)
	return err
}
