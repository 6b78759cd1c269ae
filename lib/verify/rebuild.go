package verify

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/stretcher/stretcher/lib/internal/archive/index"
	"github.com/stretcher/stretcher/lib/internal/host/cache"
	"github.com/stretcher/stretcher/lib/internal/release/checksum"
	"github.com/stretcher/stretcher/lib/internal/store"
	"github.com/stretcher/stretcher/lib/internal/store/location"
)

// firstPeek is enough bytes for the segment table of most indexes, without much of what follows it.
const firstPeek = 32 << 10

// errNoGain ends a rebuild without a warning: there is no index, or too little to reuse.
var errNoGain = errors.New("nothing to gain from cached archives")

// rebuild makes an archive from segments of cached ones and ranges of the real
// one. The index only guides it: the checksum decides, as for any download.
type rebuild struct {
	client  *store.Client
	options store.Options
	cache   *cache.Cache
	url     string
	sum     checksum.Sum

	received int64
}

// run commits the archive to the cache and returns its size. After an error, a plain download may still work.
func (r *rebuild) run(ctx context.Context) (int64, error) {
	donors := openDonors(r.cache, r.url)
	defer donors.close()
	if len(donors) == 0 {
		return 0, errNoGain
	}
	table, err := r.readTable(ctx)
	if store.Absent(err) {
		return 0, errNoGain
	} else if err != nil {
		return 0, fmt.Errorf("read the index: %w", err)
	}
	if r.sum.Algorithm() == "sha256" && hex.EncodeToString(table.Archive[:]) != string(r.sum) {
		return 0, errors.New("the index is that of another archive")
	}
	p := newPlan(table, donors.locate(ctx, table))
	if !p.worthwhile() {
		return 0, errNoGain
	}

	partial, err := r.cache.Create(r.sum)
	if err != nil {
		return 0, errNoGain // the plain download reports it
	}
	defer partial.Close()
	fill := func(ctx context.Context) error { return p.copyTo(ctx, partial) }
	want := store.SpanRequest{Size: p.size, Spans: p.fetch, Fill: fill}
	received, err := r.client.DownloadSpans(ctx, r.url, partial, want, r.options)
	r.received += received
	if err != nil {
		return 0, err
	}
	err = partial.Commit()
	if _, ok := errors.AsType[checksum.Mismatch](err); ok {
		err = errors.New("the rebuilt archive has the wrong checksum")
	}
	return p.size, err
}

func (r *rebuild) readTable(ctx context.Context) (index.Table, error) {
	peek := func(offset, length int64) ([]byte, error) {
		span := store.Span{Offset: offset, Length: length}
		data, received, err := r.client.Peek(ctx, location.Beside(r.url, index.Suffix), span, r.options)
		r.received += received
		return data, err
	}
	data, err := peek(0, firstPeek)
	if err != nil {
		return index.Table{}, err
	}
	if size, err := index.TableSize(data); err == nil && size > firstPeek && len(data) == firstPeek {
		rest, err := peek(firstPeek, size-firstPeek)
		if err != nil {
			return index.Table{}, err
		}
		data = append(data, rest...)
	}
	return index.DecodeTable(data)
}
