package dump

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/text"
)

const (
	maxInput  = 4 << 30
	maxObject = 64 << 20

	byteOrderMark = "\ufeff"
	logStart      = "==== START logs for "
	logEnd        = "==== END logs for "
	clusterInfo   = "kubectl cluster-info dump leaves out StatefulSets and, without -A, most namespaces"
)

var (
	errTooLarge = hint.With(fmt.Errorf("it is larger than the limit of %d GiB", maxInput>>30),
		"dump the nodes with one namespace at a time: kubectl get -n NAME in place of -A")

	// jsonStart does not match a prompt or a log line that begins with a bracket.
	jsonStart = regexp.MustCompile(`^(\{|\[\s*([]["{]|$))`)
	yamlStart = regexp.MustCompile(`^\s*([\w./-]+ *:(\s|$)|-(--)?\s|---$|\.\.\.(\s|$)|[#&!?"'{]|<<|%YAML|%TAG)`)
)

// splitter reads saved output line by line. It gives each line to the JSON or the YAML
// splitter, unless it is something else that the terminal showed.
type splitter struct {
	in      *bufio.Reader
	json    jsonSplitter
	yaml    yamlSplitter
	foreign foreign

	line             int
	midLine, ended   bool  // where the last read stopped
	size, lastObject int64 // bytes read, now and when the last object ended
	sawJSON, sawYAML bool
	sawLogs          bool
	afterStray       bool
}

// split calls emit for each object, and returns notes on what it left out.
func split(in io.Reader, emit func(piece) error) ([]string, error) {
	if file, ok := in.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Size() > maxInput {
			return nil, errTooLarge
		}
	}
	s := &splitter{in: bufio.NewReaderSize(text.NewReader(in), bufferSize)}
	s.json.emit = func(p piece) error {
		s.lastObject = s.size
		return emit(p)
	}
	s.yaml.emit = s.json.emit
	for !s.ended {
		if err := s.next(); err != nil {
			return nil, err
		}
	}
	if s.json.depth > 0 {
		return nil, errTruncated
	}
	if err := s.yaml.endDocument(); err != nil {
		return nil, err
	}
	switch {
	case s.lastObject == 0 && s.foreign.strays > 0:
		return nil, notAnObject(s.foreign.firstLine)
	case s.lastObject == 0 && !s.sawYAML && !s.afterStray:
		return nil, errors.New("it is empty")
	case s.sawLogs:
		return append(s.foreign.summary(), clusterInfo), nil
	}
	return s.foreign.summary(), nil
}

// read returns a line, or a part of a long one. It is valid until the next read.
func (s *splitter) read() ([]byte, error) {
	if !s.midLine {
		s.line++
	}
	part, err := s.in.ReadSlice('\n')
	s.size += int64(len(part))
	s.midLine, s.ended = err == bufio.ErrBufferFull, err == io.EOF
	switch {
	case err != nil && !s.midLine && !s.ended:
		return nil, err
	case s.size > maxInput:
		return nil, errTooLarge
	case s.size-s.lastObject > maxObject:
		return nil, fmt.Errorf("line %d: no object ends within the limit of %d MiB", s.line, maxObject>>20)
	case bytes.IndexByte(part, '\x1b') >= 0:
		return terminalCode.ReplaceAll(part, nil), nil
	}
	return part, nil
}

func (s *splitter) next() error {
	continued := s.midLine
	part, err := s.read()
	if err != nil {
		return err
	}
	// What interrupts a JSON document starts with a letter, as hardly any of its own lines do.
	if s.json.depth > 0 && !continued && !s.midLine && len(part) > 0 && isLetter(part[0]) {
		if known, err := s.foreign.known(part, s.line); known {
			return err
		}
	}
	for len(part) > 0 && err == nil {
		if s.json.depth > 0 {
			part, err = s.json.scan(part, s.line)
		} else {
			part, err = s.outsideJSON(part)
		}
	}
	return err
}

func isLetter(c byte) bool { return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' }

// outsideJSON takes a line, or what follows a JSON document on its line. It returns what is left of it.
func (s *splitter) outsideJSON(line []byte) (rest []byte, err error) {
	inYAML := s.yaml.doc.line > 0
	if inYAML && strings.IndexByte(" -]}", line[0]) >= 0 {
		return nil, s.addYAML(line)
	}
	if rest, ok := bytes.CutPrefix(line, []byte(byteOrderMark)); ok { // another file starts
		s.sawYAML = false
		return rest, s.yaml.endDocument()
	}
	content := bytes.TrimSpace(line)
	if len(content) == 0 && !inYAML {
		return nil, nil
	}
	// After a YAML comment or separator, a brace starts YAML's flow style.
	flow := inYAML && s.yaml.firstKey == nil || !inYAML && s.sawYAML && !s.sawJSON
	if !flow && jsonStart.Match(content) {
		if err := s.endYAMLBeforeJSON(); err != nil {
			return nil, err
		}
		s.sawJSON, s.afterStray = true, false
		return s.json.scan(line, s.line)
	}
	if name, ok := bytes.CutPrefix(content, []byte(logStart)); ok {
		return nil, s.skipLog(string(name))
	}
	if known, err := s.foreign.known(line, s.line); known {
		s.afterStray = true
		return nil, err
	}
	indented := s.afterStray && line[0] <= ' '
	if len(content) == 0 || flow && (inYAML || content[0] == '[') || !indented && yamlStart.Match(line) {
		s.sawYAML, s.afterStray = true, false
		return nil, s.addYAML(line)
	}
	s.afterStray = true
	return nil, s.foreign.skip(line, s.line)
}

// endYAMLBeforeJSON ends a YAML document. One without a kind was only a message, such as "nohup: ignoring input".
func (s *splitter) endYAMLBeforeJSON() error {
	doc := s.yaml.doc
	if doc.line == 0 || s.yaml.isList || bytes.Contains(doc.text, []byte("kind")) {
		return s.yaml.endDocument()
	}
	s.yaml = yamlSplitter{emit: s.yaml.emit}
	return s.foreign.skip(doc.text, doc.line)
}

func (s *splitter) addYAML(line []byte) error {
	line = bytes.Clone(line)
	for s.midLine {
		part, err := s.read()
		if err != nil {
			return err
		}
		line = append(line, part...)
	}
	return s.yaml.add(line, s.line)
}

// skipLog passes over a container's log in the output of kubectl cluster-info dump.
// The end mark follows the log's last byte, which need not be a newline.
func (s *splitter) skipLog(name string) error {
	s.sawLogs = true
	start, mark := s.line, []byte(logEnd+name)
	if err := s.yaml.endDocument(); err != nil {
		return err
	}
	var tail []byte
	for !s.ended {
		s.lastObject = s.size
		part, err := s.read()
		if err != nil {
			return err
		}
		tail = append(tail[max(0, len(tail)-len(mark)-1):], part...)
		if !s.midLine && bytes.HasSuffix(bytes.TrimSpace(tail), mark) {
			return nil
		}
	}
	return fmt.Errorf("it ends in the middle of the container log that starts at line %d", start)
}
