package varint_test

import (
	"math"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/archive/varint"
)

// Receipts on disk use this encoding, so it must not change.
func TestTheEncodingIsZigzagWithLengthPrefixedText(t *testing.T) {
	got := string(varint.AppendText(varint.Append(nil, 0, -1, 1, 300), "hi"))
	if want := "\x00\x01\x02\xd8\x04\x04hi"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestValuesAreReadBackInOrder(t *testing.T) {
	data := varint.Append(nil, math.MinInt64, math.MaxInt64)
	r := varint.Reader(varint.AppendText(varint.AppendText(data, ""), []byte("a\x00é")))
	low, high, empty, text := r.Number(), r.Number(), r.Text(), r.Text()
	if low != math.MinInt64 || high != math.MaxInt64 || empty != "" || text != "a\x00é" || len(r) != 0 {
		t.Errorf("got %d, %d, %q, %q, with %d bytes left", low, high, empty, text, len(r))
	}
}

func TestBadLengthsStayInsideTheData(t *testing.T) {
	for data, want := range map[string]string{"": "", "\x80": "", "\x14ab": "ab", "\x01": ""} {
		r := varint.Reader(data)
		if text, next := r.Text(), r.Number(); text != want || next != 0 || len(r) != 0 {
			t.Errorf("%q: got %q and %d, with %d bytes left; want %q and 0", data, text, next, len(r), want)
		}
	}
}
