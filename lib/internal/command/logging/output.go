package logging

import (
	"bytes"
	"io"
)

// maxLine is how much of an unfinished line a JSON log holds back.
const maxLine = 64 << 10

// Output returns a writer for what a child process prints. In a text log the
// bytes pass unchanged; in a JSON log each line is a message with this stream name.
func (l *Logger) Output(stream string) io.Writer { return &output{log: l, stream: stream} }

type output struct {
	log    *Logger
	stream string
	line   []byte // the current line, until its newline arrives
}

func (o *output) Write(p []byte) (int, error) {
	l := o.log
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = l.copy.Write(p)
	if l.json == nil {
		_, _ = l.out.Write(p)
		return len(p), nil
	}
	for part := range bytes.Lines(p) {
		text, ended := bytes.CutSuffix(part, []byte("\n"))
		o.line = append(o.line, text...)
		if ended || len(o.line) >= maxLine {
			o.emit()
		}
	}
	return len(p), nil
}

func (o *output) emit() {
	o.log.json.Info(string(o.line), "stream", o.stream)
	o.line = o.line[:0]
}

// EndLine ends a line that the child left open, so that the next message starts its own.
func (o *output) EndLine() {
	l := o.log
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = io.WriteString(l.copy, "\n")
	if l.json == nil {
		_, _ = io.WriteString(l.out, "\n")
	} else if len(o.line) > 0 {
		o.emit()
	}
}
