package dump

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

// names reads a dump, and lists each object as its list's kind and its name.
func names(in io.Reader) (string, error) {
	var found []string
	decode := func(object []byte, listKind string) (string, error) {
		var o struct{ Name string }
		err := json.Unmarshal(object, &o)
		return listKind + o.Name, err
	}
	_, err := Read(in, decode, func(name string) error {
		found = append(found, name)
		return nil
	})
	return strings.Join(found, " "), err
}

func TestSplitsDocumentsAndLists(t *testing.T) {
	for input, want := range map[string]string{
		`{"name":"a"} {"name":"}\""}`:                            `a }"`,
		`{"kind":"PodList","items":[{"name":"a"},{"name":"b"}]}`: "Poda Podb",
		"name: a\n---\nname: b\n":                                "a b",
		"items:\n- name: a\n- name: b\nkind: List\n":             "a b",
		"\ufeffname: a":                                          "a",
		"\xff\xfe{\x00}\x00[\x00{\x00}\x00]\x00":                 " ",
		"n\x00a\x00m\x00e\x00:\x00 \x00a\x00":                    "a",
	} {
		if got, err := names(strings.NewReader(input)); err != nil || got != want {
			t.Errorf("%q: got %q, %v; want %q", input, got, err, want)
		}
	}
}

func TestKeepsTheOrderAcrossBatches(t *testing.T) {
	var input strings.Builder
	var want []string
	for i := range 3*batchSize + 1 {
		fmt.Fprintf(&input, `{"name":"%d"}`, i)
		want = append(want, fmt.Sprint(i))
	}
	if got, err := names(strings.NewReader(input.String())); err != nil || got != strings.Join(want, " ") {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestRefusesAnIncompleteDump(t *testing.T) {
	for input, want := range map[string]string{
		"":                       "it is empty",
		`{"items":[{"name":"a"}`: "ends in the middle",
		"items:\n- name: a\n":    "ends in the middle",
		`{"items":[],"metadata":{"continue":"x"}}`: "only one page",
	} {
		if _, err := names(strings.NewReader(input)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", input, err, want)
		}
	}
	if _, err := names(iotest.ErrReader(io.ErrClosedPipe)); err != io.ErrClosedPipe {
		t.Errorf("a failed read: got %v", err)
	}
}
