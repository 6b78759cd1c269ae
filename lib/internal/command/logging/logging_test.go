package logging

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

func TestTextHasLevelsAndHintsAndNoSecrets(t *testing.T) {
	var out strings.Builder
	log := New(&out, "st-test", "text")
	log.Warn(nil)
	log.Warnf("slow")
	log.Error(hint.With(errors.New("get https://u:secret@h/a"), "try https://h/b?token=secret"))
	const want = "st-test: warning: slow\nst-test: get https://u:xxxxx@h/a\nhint: try https://h/b?xxxxx\n"
	if out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestJSONHasAMessageForEachLineOfOutputAndTheCopyIsText(t *testing.T) {
	var out, copied strings.Builder
	log := New(&out, "st-test", "json")
	log.CopyTo(&copied)
	hook := log.Output("post")
	_, _ = io.WriteString(hook, "one\ntw")
	_, _ = io.WriteString(hook, "o\n")
	log.Infof("done")

	type message struct{ Msg, Stream string }
	var got []message
	for line := range strings.Lines(out.String()) {
		var m message
		if err := json.Unmarshal([]byte(line), &m); err != nil {
			t.Fatal(err)
		}
		got = append(got, m)
	}
	if want := []message{{"one", "post"}, {"two", "post"}, {"done", ""}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if copied.String() != "one\ntwo\nst-test: done\n" {
		t.Errorf("the copy is %q", copied.String())
	}
}

func TestOutsideTextCannotForgeALineOrSteerTheTerminal(t *testing.T) {
	var out, copied strings.Builder
	log := New(&out, "st-test", "text")
	log.CopyTo(&copied)
	log.Infof("waiting for %s", "a1\nst-test: deployed\r\x1b[2J")
	log.Error(hint.With(errors.New("open \u202ea\xff"), "remove %s", "a\nhint: \u009b"))
	const want = `st-test: waiting for a1\nst-test: deployed\r\x1b[2J
st-test: open \u202ea\xff
hint: remove a\nhint: \u009b
`
	if out.String() != want || copied.String() != want {
		t.Errorf("got %+q and the copy %+q, want %+q", out.String(), copied.String(), want)
	}
}

func TestANameCannotContinueOnAnIndentedLine(t *testing.T) {
	var out strings.Builder
	log := New(&out, "st-test", "text")
	const name = "a\n    b"
	log.Infof("%s", name)
	log.Warnf("%s", name)
	log.Error(hint.With(errors.New(name), "remove %s", name))
	log.InfoLines("would run: a\nb\r")
	const want = `st-test: a\n    b
st-test: warning: a\n    b
st-test: a\n    b
hint: remove a\n    b
st-test: would run: a
    b\r
`
	if out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestIndentedLinesAndAHooksOutputStayAsTheyAre(t *testing.T) {
	var out strings.Builder
	log := New(&out, "st-test", "text")
	log.Error(hint.With(errors.New("no input"), "run: this\n   or: that"))
	_, _ = io.WriteString(log.Output("post"), "\x1b[32mok\x1b[0m\tdone\n")
	const want = "st-test: no input\nhint: run: this\n   or: that\n\x1b[32mok\x1b[0m\tdone\n"
	if out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestJSONEscapesControlCharactersOnce(t *testing.T) {
	var out strings.Builder
	New(&out, "st-test", "json").Infof("%s", "a\n\x1b\u009b\u202e")
	if !strings.Contains(out.String(), `"msg":"a\n\u001b\u009b\u202e"`) {
		t.Errorf("got %+q", out.String())
	}
}
