package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

type gcsMetadata struct {
	Name         string `json:"name"`
	ContentType  string `json:"contentType"`
	CacheControl string `json:"cacheControl,omitempty"`
	CRC32C       []byte `json:"crc32c"` // GCS makes no object of other bytes
}

// toGCS makes a resumable upload. The object appears with the last chunk, and
// an abandoned session expires by itself.
func (u *upload) toGCS(ctx context.Context, o gcsObject) error {
	session, err := u.startSession(ctx, o)
	for offset, done := int64(0), false; err == nil && !done; offset += partSize {
		length := min(partSize, u.size-offset)
		done = offset+length == u.size
		err = u.request(ctx, length, func(ctx context.Context, a *attempt) error {
			return a.sendChunk(ctx, o.store, session, offset)
		})
	}
	return err
}

// startSession returns the URL that takes the chunks, which is a credential.
func (u *upload) startSession(ctx context.Context, o gcsObject) (session string, err error) {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	if _, err := io.Copy(sum, io.NewSectionReader(u.data, 0, u.size)); err != nil {
		return "", err
	}
	metadata, err := json.Marshal(gcsMetadata{o.name, u.ContentType, u.CacheControl, sum.Sum(nil)})
	if err != nil {
		return "", err
	}
	target := fmt.Sprintf("%s/upload/storage/v1/b/%s/o?uploadType=resumable&name=%s", o.store.endpoint, o.bucket, escapeName(o.name))
	err = u.request(ctx, 0, func(ctx context.Context, _ *attempt) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(metadata))
		if err != nil {
			return errors.New("STORAGE_EMULATOR_HOST is not a host and port, or a URL")
		}
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("X-Upload-Content-Type", u.ContentType)
		req.Header.Set("X-Upload-Content-Length", fmt.Sprint(u.size))
		if err := o.store.authorize(req, o.store.writer); err != nil {
			return err
		}
		resp, err := o.store.write(req)
		if err == nil {
			session = resp.Header.Get("Location")
		}
		return err
	})
	return session, err
}

// sendChunk can be repeated: GCS ignores the bytes that it already has.
func (a *attempt) sendChunk(ctx context.Context, store *gcsStore, session string, offset int64) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPut, session, nil)
	if err != nil || req.URL.Host == "" {
		return errors.New("the server gave no URL for the upload")
	}
	a.asPut(req, offset)
	end, span := offset+a.length, "*"
	if a.length > 0 {
		span = fmt.Sprintf("%d-%d", offset, end-1)
	}
	req.Header.Set("Content-Range", fmt.Sprintf("bytes %s/%d", span, a.size))
	req.Header.Set("Content-Type", a.ContentType)
	resp, err := store.write(req)
	if errors.Is(err, ErrNotFound) {
		return errForgotten
	} else if err != nil {
		return err
	}
	switch complete := resp.StatusCode != http.StatusPermanentRedirect; {
	case complete && end < a.size:
		return errors.New("the server ended the upload before the last chunk")
	case !complete && (end == a.size || resp.Header.Get("Range") != fmt.Sprintf("bytes=0-%d", end-1)):
		return transient{error: errors.New("the server kept only a part of a chunk")}
	}
	return nil
}

// write returns a reply, closed, that says "done" or, as 308 does here, "go on".
func (s *gcsStore) write(req *http.Request) (*http.Response, error) {
	req.Header.Set("User-Agent", "stretcher")
	client := *s.client
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	resp, err := client.Do(req)
	if err != nil {
		return nil, connectionError(err)
	}
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // so that the connection is kept
	_ = resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK, http.StatusCreated, http.StatusPermanentRedirect:
		return resp, nil
	case http.StatusForbidden:
		return nil, hint.With(refusal(resp, "", Range{}), "the account needs storage.objects.create on the bucket, storage.objects.delete to replace an object, and a scope that can write")
	default:
		return nil, refusal(resp, "", Range{})
	}
}
