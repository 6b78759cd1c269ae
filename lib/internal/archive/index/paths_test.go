package index

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
)

func listed(entries ...Entry) *Times {
	times := new(Times)
	for _, e := range entries {
		times.Add(e.Path, Identify(e.Path, e.Kind, nil), e.Mtime)
		times.List(e)
	}
	return times
}

var (
	oneSegment = Table{Format: formats()[0], Segments: []Segment{{1, 2}}}
	twoEntries = []Entry{
		{Kind: '5', Mode: 0o755, Mtime: -1, Owner: "root:root"},
		{Path: "a\n\xff", Kind: '2', Mode: 0o777, Size: 1 << 40, Mtime: 7, Owner: "app:1", Link: "b"},
	}
)

func TestPathsAreReadBack(t *testing.T) {
	data := Encode(oneSegment, listed(twoEntries...))
	table, times, err := Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := times.Entries(); err != nil || !slices.Equal(got, twoEntries) || times.Len() != 2 {
		t.Errorf("got %v, %v and %d identities", got, err, times.Len())
	}
	if !bytes.Equal(Encode(table, times), data) {
		t.Error("it is encoded differently the second time")
	}
}

func TestTheFrozenIndexHasNoPaths(t *testing.T) {
	_, times, err := Decode(frozen(t, Suffix))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := times.Entries(); !errors.Is(err, ErrNoPaths) {
		t.Errorf("got %v", err)
	}
}

func TestAListThatLiesUnderAValidSealIsRefused(t *testing.T) {
	for name, deflated := range map[string][]byte{
		"too few":     deflate(twoEntries[:1]),
		"too many":    deflate(slices.Repeat(twoEntries, 10000)),
		"a huge path": deflate([]Entry{{Path: strings.Repeat("a", maxText+1)}, {}}),
		"not deflate": []byte("\xff\xff\xff"),
	} {
		lying := listed(twoEntries...)
		lying.entries, lying.deflated = nil, deflated
		_, times, err := Decode(Encode(oneSegment, lying))
		if err != nil {
			t.Fatal(err)
		}
		if entries, err := times.Entries(); err == nil {
			t.Errorf("%s: got %d entries", name, len(entries))
		}
	}
}

func TestCheckComparesEveryPart(t *testing.T) {
	truth := listed(twoEntries...)
	if err := Check(Encode(oneSegment, truth), oneSegment, truth); err != nil {
		t.Error(err)
	}
	mode, mtime := slices.Clone(twoEntries), listed(twoEntries...)
	mode[1].Mode = 0o4755
	mtime.Add("", Identify("", '5', nil), 3)
	for name, data := range map[string][]byte{
		"mode":     Encode(oneSegment, listed(mode...)),
		"mtime":    Encode(oneSegment, mtime),
		"segments": Encode(Table{Format: oneSegment.Format, Segments: []Segment{{1, 3}}}, truth),
	} {
		if Check(data, oneSegment, truth) == nil {
			t.Errorf("an index with another %s passed", name)
		}
	}
}
