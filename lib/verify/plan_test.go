package verify

import (
	"slices"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/store"
)

func TestOnlyAShortGapBetweenRangesIsDownloaded(t *testing.T) {
	for gap, want := range map[int64][]store.Span{
		maxGap:     {{Length: maxGap + 20}},
		maxGap + 1: {{Length: 10}, {Offset: maxGap + 11, Length: 10}},
	} {
		p := new(plan)
		p.addFetch(store.Span{Length: 10})
		p.addCopy(reuse{Span: store.Span{Offset: 10, Length: gap}})
		p.addFetch(store.Span{Offset: 10 + gap, Length: 10})
		if !slices.Equal(p.fetch, want) || len(p.copies) != len(want)-1 {
			t.Errorf("a gap of %d: fetches %v, copies %v", gap, p.fetch, p.copies)
		}
	}
}
