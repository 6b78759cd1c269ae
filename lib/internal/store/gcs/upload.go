package gcs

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
	"github.com/stretcher/stretcher/lib/internal/store/backend"
)

type objectMetadata struct {
	Name         string `json:"name"`
	ContentType  string `json:"contentType"`
	CacheControl string `json:"cacheControl,omitempty"`
	CRC32C       []byte `json:"crc32c"` // GCS refuses content that does not match it
}

// Upload makes a resumable upload. The object appears with the last chunk, and
// an abandoned session expires by itself.
func Upload(ctx context.Context, o Object, u *backend.Upload) error {
	session, err := o.startSession(ctx, u)
	for offset, done := int64(0), false; err == nil && !done; offset += backend.PartSize {
		length := min(backend.PartSize, u.Size-offset)
		done = offset+length == u.Size
		err = u.Request(ctx, length, func(ctx context.Context, a *backend.Attempt) error {
			return o.store.sendChunk(ctx, a, session, offset)
		})
	}
	return err
}

// startSession returns the URL that takes the chunks, which is a credential.
func (o Object) startSession(ctx context.Context, u *backend.Upload) (session string, err error) {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	if _, err := io.Copy(sum, io.NewSectionReader(u.Data, 0, u.Size)); err != nil {
		return "", err
	}
	metadata, err := json.Marshal(objectMetadata{o.name, u.ContentType, u.CacheControl, sum.Sum(nil)})
	if err != nil {
		return "", err
	}
	target := fmt.Sprintf("%s/upload/storage/v1/b/%s/o?uploadType=resumable&name=%s", o.store.endpoint, o.bucket,
		escapeName(o.name))
	err = u.Request(ctx, 0, func(ctx context.Context, _ *backend.Attempt) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(metadata))
		if err != nil {
			return errors.New("STORAGE_EMULATOR_HOST is not a host and port, or a URL")
		}
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("X-Upload-Content-Type", u.ContentType)
		req.Header.Set("X-Upload-Content-Length", fmt.Sprint(u.Size))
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
func (s *Store) sendChunk(ctx context.Context, a *backend.Attempt, session string, offset int64) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPut, session, nil)
	if err != nil || req.URL.Host == "" {
		return errors.New("the server gave no URL for the upload")
	}
	a.AsPut(req, offset)
	end, span := offset+a.Length, "*"
	if a.Length > 0 {
		span = fmt.Sprintf("%d-%d", offset, end-1)
	}
	req.Header.Set("Content-Range", fmt.Sprintf("bytes %s/%d", span, a.Size))
	req.Header.Set("Content-Type", a.ContentType)
	resp, err := s.write(req)
	if errors.Is(err, backend.ErrNotFound) {
		return backend.ErrForgotten
	} else if err != nil {
		return err
	}
	switch complete := resp.StatusCode != http.StatusPermanentRedirect; {
	case complete && end < a.Size:
		return errors.New("the server ended the upload before the last chunk")
	case !complete && (end == a.Size || resp.Header.Get("Range") != fmt.Sprintf("bytes=0-%d", end-1)):
		return backend.Transient{Err: errors.New("the server kept only a part of a chunk")}
	}
	return nil
}

// write sends an upload request and returns its reply, closed. Here 308 means "send the next chunk".
func (s *Store) write(req *http.Request) (*http.Response, error) {
	req.Header.Set("User-Agent", "stretcher")
	client := *s.client
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	resp, err := client.Do(req)
	if err != nil {
		return nil, backend.ConnectionError(err)
	}
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // so that the connection is kept
	_ = resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK, http.StatusCreated, http.StatusPermanentRedirect:
		return resp, nil
	case http.StatusForbidden:
		return nil, hint.With(backend.Refusal(resp, "", backend.Range{}),
			"the account needs storage.objects.create on the bucket, "+
				"storage.objects.delete to replace an object, and a scope that can write")
	default:
		return nil, backend.Refusal(resp, "", backend.Range{})
	}
}
