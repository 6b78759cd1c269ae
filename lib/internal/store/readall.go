package store

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
)

// ReadAll returns a small object such as a manifest, with retries. It undoes a
// Content-Encoding of gzip, and refuses more than limit bytes before or after that.
func (c *Client) ReadAll(ctx context.Context, url string, limit int64) ([]byte, error) {
	object, err := c.object(url, 0)
	if err != nil {
		return nil, failure(url, err)
	}
	// Never resumed: no checksum would notice halves of two versions.
	content := &limitedBuffer{limit: limit}
	t := &transfer{object: object, out: &meter{sink: content}}
	if err := c.withRetries(ctx, url, func() error { return t.try(ctx) }); err != nil {
		return nil, err
	}
	if !strings.EqualFold(t.first.ContentEncoding, "gzip") || !bytes.HasPrefix(content.data, []byte("\x1f\x8b")) {
		return content.data, nil
	}
	data, err := gunzip(content.data, limit)
	if err == nil {
		err = checkNotPage(t.first, data[:min(len(data), sniffLength)])
	}
	if err != nil {
		return nil, failure(url, err)
	}
	return data, nil
}

func gunzip(data []byte, limit int64) ([]byte, error) {
	decoded := &limitedBuffer{limit: limit}
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		_, err = io.Copy(decoded, reader)
	}
	if err != nil {
		return nil, fmt.Errorf("decode gzip: %w", err)
	}
	return decoded.data, nil
}

type limitedBuffer struct {
	data  []byte
	limit int64
}

// WriteAt appends, since one connection writes in order.
func (b *limitedBuffer) WriteAt(p []byte, _ int64) (int, error) { return b.Write(p) }

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if int64(len(b.data)+len(p)) > b.limit {
		size := strings.Replace(humanize.IBytes(uint64(b.limit)), ".0 ", " ", 1)
		return 0, fmt.Errorf("larger than the limit of %s", size)
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

func (b *limitedBuffer) Reset() error {
	b.data = b.data[:0]
	return nil
}
