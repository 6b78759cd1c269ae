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
