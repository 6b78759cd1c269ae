package dump

import (
	"bufio"
	"bytes"
	"fmt"
	"io"

	"sigs.k8s.io/yaml"
)

// yamlSplitter splits a stream into documents at "---" and "...", and a list into
// items at its dashes, so that each object is parsed by itself.
type yamlSplitter struct {
	emit func(piece) error

	doc, item piece
	inItems   bool
	isList    bool
	indent    int // of the items' dashes, or -1 before the first
}

func splitYAML(r *bufio.Reader, emit func(piece) error) error {
	s := yamlSplitter{emit: emit}
	for number := 1; ; number++ {
		line, readErr := r.ReadBytes('\n')
		if readErr != nil && readErr != io.EOF {
			return readErr
		}
		if err := s.add(line, number); err != nil {
			return err
		}
		if readErr != nil {
			return s.endDocument()
		}
	}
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
	content := bytes.TrimLeft(line, " ")
	indent, blank, dash := len(line)-len(content), isBlank(content), startsWith(content, "-")
	if s.doc.line == 0 {
		if blank || line[0] == '%' {
			return nil
		}
		s.doc, s.inItems, s.isList, s.indent = piece{line: number, yaml: true}, dash, dash, -1
	}
	if s.inItems {
		switch {
		case dash && (s.indent < 0 || indent == s.indent):
			err := s.endItem()
			line[indent] = ' '
			s.indent, s.item = indent, piece{text: line, line: number, yaml: true, kind: s.doc.kind}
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
	s.doc, s.inItems = piece{}, false
	if err := s.endItem(); err != nil || doc.text == nil {
		return err
	}
	if s.isList && s.indent >= 0 {
		var e envelope
		if err := yaml.Unmarshal(doc.text, &e); err != nil {
			return fmt.Errorf("list at line %d: %w", doc.line, err)
		}
		// kubectl prints a list's kind after its items, so a cut list lacks it.
		if !bytes.HasSuffix([]byte(e.Kind), []byte("List")) {
			return errTruncated
		}
		return e.check()
	}
	// The document may still be a list, written in flow style.
	text, err := doc.json()
	switch {
	case err != nil:
		return fmt.Errorf("document at line %d: %w", doc.line, err)
	case text[0] != '{' && text[0] != '[':
		return fmt.Errorf("line %d is not the start of a JSON or YAML object", doc.line)
	}
	return splitJSON(bytes.NewReader(text), func(p piece) error {
		p.line = doc.line
		return s.emit(p)
	})
}
