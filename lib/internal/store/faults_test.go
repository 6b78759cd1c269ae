package store

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretcher/stretcher/lib/job"
)

// script serves each request with the next handler, repeating the last, and counts them.
func script(t *testing.T, steps ...http.HandlerFunc) (string, *atomic.Int32) {
	var requests atomic.Int32
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		steps[min(int(requests.Add(1)), len(steps))-1](w, r)
	}), &requests
}

// reply answers with a status, a body and pairs of header names and values.
func reply(status int, data []byte, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		_, _ = w.Write(data)
	}
}

// half promises all of data and sends half of it.
func half(data []byte, headers ...string) http.HandlerFunc {
	return reply(200, data[:len(data)/2], append(headers, "Content-Length", fmt.Sprint(len(data)))...)
}

func content(data []byte, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	}
}

func silent(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func TestWhichStatusesAreRetried(t *testing.T) {
	for _, c := range []struct {
		status int
		retry  *uint
		tries  int32
	}{
		{500, nil, 4}, {503, nil, 4}, {429, nil, 4}, {408, nil, 4}, {403, nil, 1}, {404, nil, 1},
		{404, new(uint(2)), 3}, {403, new(uint(2)), 1}, {503, new(uint(0)), 1},
	} {
		base, requests := script(t, reply(c.status, []byte(`{"error":"no"}`)))
		t.Setenv("AWS_ENDPOINT_URL", base)
		t.Setenv("STORAGE_EMULATOR_HOST", base)
		for _, url := range []string{base + "/key", "s3://bucket/key", "gs://bucket/key"} {
			client, _ := newClient(t, Config{Retry: c.retry})
			_, err := client.ReadAll(t.Context(), url, 100)
			wantError(t, err, fmt.Sprintf("download %s: HTTP %d", url, c.status))
			if got := requests.Swap(0); got != c.tries {
				t.Errorf("%s, status %d: %d tries, want %d", url, c.status, got, c.tries)
			}
		}
	}
}

func TestRefusedConnectionsAreRetried(t *testing.T) {
	for _, url := range []string{"http://127.0.0.1:1/key", "s3://bucket/key", "gs://bucket/key"} {
		client, _ := newClient(t, Config{})
		_, err := client.ReadAll(t.Context(), url, 100)
		wantError(t, err, "connection refused (tried 4 times)")
	}
}

func TestStartsAgainWhenItCannotResume(t *testing.T) {
	old, data := noise(1, 1000), noise(2, 1000)
	const date = "Mon, 01 Jan 2001 00:00:00 GMT"
	for name, steps := range map[string][]http.HandlerFunc{
		"no validator":        {half(old), content(data)},
		"weak ETag":           {half(old, "ETag", `W/"a"`), content(data, "ETag", `W/"a"`)},
		"new ETag":            {half(old, "ETag", `"a"`), content(data, "ETag", `"b"`)},
		"no ranges":           {half(data, "ETag", `"a"`), reply(200, data, "ETag", `"a"`)},
		"same date, new size": {half(old[:800], "Last-Modified", date), content(data, "Last-Modified", date)},
		"If-Match ignored": {
			half(old, "ETag", `"a"`), reply(206, data[500:], "ETag", `"b"`, "Content-Range", "bytes 500-999/1000"),
			content(data),
		},
		"wrong range": {
			half(data, "ETag", `"a"`), reply(206, data[400:], "ETag", `"a"`, "Content-Range", "bytes 400-999/1000"),
			content(data),
		},
	} {
		t.Run(name, func(t *testing.T) {
			url, _ := script(t, steps...)
			if result := download(t, url, data); result.Transferred <= result.Size {
				t.Errorf("the first half was not counted: %+v", result)
			}
		})
	}
}

func TestIdleTimeout(t *testing.T) {
	flags := Config{IdleTimeout: job.Duration(100 * time.Millisecond), Retry: new(uint(1))}
	midway := func(w http.ResponseWriter, r *http.Request) {
		half(noise(1, 100))(w, r)
		_ = http.NewResponseController(w).Flush()
		silent(w, r)
	}
	for _, handler := range []http.HandlerFunc{silent, midway} {
		base := serve(t, handler)
		t.Setenv("AWS_ENDPOINT_URL", base)
		t.Setenv("STORAGE_EMULATOR_HOST", base)
		for _, url := range []string{base, "s3://bucket/key", "gs://bucket/key"} {
			client, _ := newClient(t, flags)
			_, err := client.ReadAll(t.Context(), url, 100)
			wantError(t, err, "no data from the server for 100ms (tried 2 times)")
		}
	}
}

func TestBandwidthLimitIsNoStall(t *testing.T) {
	client, log := newClient(t, Config{IdleTimeout: job.Duration(700 * time.Millisecond)})
	var positions []int64
	start := time.Now()
	_, err := client.Download(t.Context(), serve(t, content([]byte("abc"))), &limitedBuffer{limit: 3}, Options{
		Bandwidth: 1,
		Progress:  func(position, _ int64) { positions = append(positions, position) },
	})
	must(t, err)
	if took := time.Since(start); took < 1900*time.Millisecond || log.Len() > 0 ||
		fmt.Sprint(positions[:3]) != "[1 2 3]" {
		t.Errorf("took %s, reported %v, logged %q", took, positions, log)
	}
}

func TestPagesAreToldByContent(t *testing.T) {
	client, _ := newClient(t, Config{})
	for _, c := range []struct {
		body, contentType string
		page              bool
	}{
		{"\n<!doctype html><p>Sign in", "text/html", true},
		{"<html>", "application/octet-stream", true},
		{`<meta http-equiv="refresh">`, "text/html", true},
		{"<html>" + strings.Repeat("too long ", 100_000), "text/html", true},
		{"src: x", "text/html", false},
		{"<<: {src: x}", "text/html", false},
		{"<b>.txt\x00\x00", "text/html", false},
	} {
		_, err := client.ReadAll(t.Context(), serve(t, reply(200, []byte(c.body), "Content-Type", c.contentType)), 1000)
		if c.page {
			wantError(t, err, "HTML page instead of the file (HTTP 200 OK, "+c.contentType+")")
		} else {
			must(t, err)
		}
	}
}

func TestEncodedBodies(t *testing.T) {
	packed := gzipped(t, make([]byte, 1<<20))
	url := serve(t, reply(200, packed, "Content-Encoding", "gzip"))
	download(t, url, packed)
	client, _ := newClient(t, Config{})
	_, err := client.ReadAll(t.Context(), url, 64<<10)
	wantError(t, err, "larger than the limit of 64 KiB")
}

func TestBadURLs(t *testing.T) {
	client, log := newClient(t, Config{})
	for url, want := range map[string]string{
		"deploy.yml": "not a URL", "ftp://127.0.0.1:1/x": "unknown scheme", "s3://bucket": "bucket and a key",
		"gs:///key":         "bucket and a key",
		"file://relative/x": "absolute path", "file://" + t.TempDir(): "not a regular file",
		"http:///x": "malformed URL",
	} {
		_, err := client.ReadAll(t.Context(), url, 100)
		wantError(t, err, want)
		if errors.Is(err, ErrNotFound) || log.Len() > 0 {
			t.Errorf("%s: %v, logged %q", url, err, log)
		}
	}
}
