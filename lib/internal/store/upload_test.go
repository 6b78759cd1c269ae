package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretcher/stretcher/lib/internal/store/backend"
	"github.com/stretcher/stretcher/lib/job"
)

// fileOf returns an open file whose offset is at its end.
func fileOf(t *testing.T, data []byte) *os.File {
	f, err := os.Create(filepath.Join(t.TempDir(), "upload"))
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	_, err = f.Write(data)
	must(t, err)
	return f
}

// intercepting returns a proxy for server, for the requests that intercept does not take.
func intercepting(t *testing.T, server string, intercept func(http.ResponseWriter, *http.Request) bool) string {
	target, err := url.Parse(server)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ModifyResponse = func(resp *http.Response) error {
		if to, err := resp.Location(); err == nil {
			to.Host = resp.Request.Host
			resp.Header.Set("Location", to.String())
		}
		return nil
	}
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			proxy.ServeHTTP(w, r)
		}
	})
}

func testUploads(t *testing.T, s store) {
	large := noise(7, 2*backend.PartSize+5)
	t.Run("uploads of any size replace the object", func(t *testing.T) {
		url := s.prefix(t, s.server) + "up/a b+é"
		client, _ := newClient(t, Config{IdleTimeout: job.Duration(time.Minute)})
		for _, data := range [][]byte{{}, large[:1], large[:backend.PartSize], large} {
			last := [2]int64{-1, -1}
			options := UploadOptions{Progress: func(sent, size int64) { last = [2]int64{sent, size} }}
			must(t, client.Upload(t.Context(), url, fileOf(t, data), options))
			download(t, url, data)
			if size := int64(len(data)); last != [2]int64{size, size} {
				t.Errorf("progress ended at %v of %d", last, size)
			}
		}
	})
	t.Run("an interrupted upload leaves no object", func(t *testing.T) {
		var aborted atomic.Bool
		base := s.server
		if base != "" {
			base = intercepting(t, base, func(_ http.ResponseWriter, r *http.Request) bool {
				aborted.CompareAndSwap(false, r.Method == http.MethodDelete)
				return false
			})
		}
		url := s.prefix(t, base) + "interrupted"
		client, _ := newClient(t, Config{})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		err := client.Upload(ctx, url, fileOf(t, large), UploadOptions{Progress: func(sent, _ int64) {
			if sent > 0 {
				cancel()
			}
		}})
		if _, missing := client.ReadAll(t.Context(), url, 1); !errors.Is(err, context.Canceled) ||
			!errors.Is(missing, ErrNotFound) {
			t.Fatalf("upload: %v; download: %v", err, missing)
		}
		if strings.HasPrefix(url, "s3:") && !aborted.Load() {
			t.Error("the parts were left in the bucket")
		}
	})
	if s.server == "" {
		return
	}
	t.Run("a refused or cut request is sent again", func(t *testing.T) {
		var puts atomic.Int32
		url := s.prefix(t, intercepting(t, s.server, func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method != http.MethodPut {
				return false
			}
			switch puts.Add(1) {
			case 1:
				w.WriteHeader(http.StatusServiceUnavailable)
				return true
			case 2:
				panic(http.ErrAbortHandler)
			}
			return false
		})) + "retried"
		client, log := newClient(t, Config{})
		must(t, client.Upload(t.Context(), url, fileOf(t, large), UploadOptions{}))
		download(t, url, large)
		if !strings.Contains(log.String(), "upload "+url) {
			t.Errorf("the log is %q", log)
		}
	})
	if s.pinned == nil {
		return
	}
	t.Run("an upload that the store forgets starts again", func(t *testing.T) {
		var forgot atomic.Bool
		url := s.prefix(t, intercepting(t, s.server, func(w http.ResponseWriter, r *http.Request) bool {
			completesS3 := r.Method == http.MethodPost && r.URL.Query().Has("uploadId")
			completesGCS := strings.HasPrefix(r.Header.Get("Content-Range"),
				fmt.Sprintf("bytes %d-", 2*backend.PartSize))
			if !completesS3 && !completesGCS || forgot.Swap(true) {
				return false
			}
			w.WriteHeader(http.StatusNotFound)
			_, _ = io.WriteString(w, "<Error><Code>NoSuchUpload</Code></Error>")
			return true
		})) + "forgotten"
		client, log := newClient(t, Config{})
		var last int64
		must(t, client.Upload(t.Context(), url, fileOf(t, large),
			UploadOptions{Progress: func(sent, _ int64) { last = sent }}))
		download(t, url, large)
		if !strings.Contains(log.String(), "starting again") || last != int64(len(large)) {
			t.Errorf("progress ended at %d, and the log is %q", last, log)
		}
	})
	t.Run("an upload has a type and no encoding", func(t *testing.T) {
		url := s.prefix(t, s.server) + "typed.tar.gz"
		client, _ := newClient(t, Config{})
		for _, data := range [][]byte{gzipped(t, nil), large} {
			must(t, client.Upload(t.Context(), url, fileOf(t, data), UploadOptions{ContentType: "application/gzip"}))
			object, err := client.object(url, 0)
			must(t, err)
			part, err := object.Open(t.Context(), backend.Range{})
			must(t, err)
			must(t, part.Body.Close())
			if part.ContentType != "application/gzip" || part.ContentEncoding != "" {
				t.Errorf("got %+v", part)
			}
		}
	})
}

func TestPutSurvivesOnlyRedirectsThatRepeatIt(t *testing.T) {
	for status, follows := range map[int]bool{301: false, 302: false, 303: false, 307: true, 308: true} {
		seen := make(chan string, 1)
		base, _ := script(t, reply(status, nil, "Location", "/there?SECRET"),
			func(_ http.ResponseWriter, r *http.Request) {
				data, _ := io.ReadAll(r.Body)
				seen <- strings.Join([]string{r.Method, string(data), r.Header.Get("Authorization"),
					r.Header.Get("X-Token"), r.Header.Get("Cache-Control")}, "|")
			})
		client, _ := newClient(t, Config{Header: []string{"X-Token: t"}})
		err := client.Upload(t.Context(), strings.Replace(base, "//", "//u:SECRET@", 1)+"/a?sig=SECRET",
			fileOf(t, []byte("data")), UploadOptions{CacheControl: "no-cache"})
		if follows {
			must(t, err)
			if got := <-seen; got != "PUT|data|Basic dTpTRUNSRVQ=|t|no-cache" {
				t.Errorf("after %d the server saw %s", status, got)
			}
		} else if err == nil || len(seen) > 0 || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("status %d: %v", status, err)
		}
	}
}

func TestUploadGivesUpOnASilentServer(t *testing.T) {
	base := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		silent(w, r)
	})
	t.Setenv("AWS_ENDPOINT_URL", base)
	t.Setenv("STORAGE_EMULATOR_HOST", base)
	for _, url := range []string{base + "/key", "s3://bucket/key", "gs://bucket/key"} {
		client, _ := newClient(t, Config{IdleTimeout: job.Duration(20 * time.Millisecond)})
		wantError(t, client.Upload(t.Context(), url, fileOf(t, []byte("x")), UploadOptions{}),
			"no answer for 20ms (tried 4 times)")
	}
}

func TestUploadFollowsABucketToItsRegion(t *testing.T) {
	stored := make(chan string, 1)
	t.Setenv("AWS_ENDPOINT_URL", serve(t, func(w http.ResponseWriter, r *http.Request) {
		if data, _ := io.ReadAll(r.Body); strings.Contains(r.Header.Get("Authorization"), "/eu-west-3/s3/") {
			stored <- string(data)
		} else {
			reply(301, nil, "X-Amz-Bucket-Region", "eu-west-3")(w, r)
		}
	}))
	client, _ := newClient(t, Config{})
	must(t, client.Upload(t.Context(), "s3://bucket/key", fileOf(t, []byte("data")), UploadOptions{}))
	if got := <-stored; got != "data" {
		t.Errorf("stored %q", got)
	}
}

func TestAnotherS3StoreGetsChecksumsOnlyOnRequest(t *testing.T) {
	for setting, want := range map[string]bool{"": false, "when_required": false, "when_supported": true} {
		var got atomic.Bool
		t.Setenv("AWS_REQUEST_CHECKSUM_CALCULATION", setting)
		t.Setenv("AWS_ENDPOINT_URL", serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			for name := range r.Header {
				got.CompareAndSwap(false, strings.Contains(name, "Checksum"))
			}
			_, _ = io.WriteString(w, "<Result><UploadId>1</UploadId></Result>")
		}))
		client, _ := newClient(t, Config{})
		for _, size := range []int{1, backend.PartSize + 1} {
			must(t, client.Upload(t.Context(), "s3://bucket/key", fileOf(t, make([]byte, size)), UploadOptions{}))
			if got.Swap(false) != want {
				t.Errorf("with %q and %d bytes: a checksum was sent: %t", setting, size, !want)
			}
		}
	}
}

func TestPeekPastTheEndIsEmpty(t *testing.T) {
	base := serve(t, reply(http.StatusRequestedRangeNotSatisfiable, nil))
	t.Setenv("AWS_ENDPOINT_URL", base)
	t.Setenv("STORAGE_EMULATOR_HOST", base)
	for _, url := range []string{base + "/key", "s3://bucket/key", "gs://bucket/key"} {
		client, _ := newClient(t, Config{})
		if data, _, err := client.Peek(t.Context(), url, Span{Length: 10}, Options{}); err != nil || len(data) > 0 {
			t.Errorf("%s: %q, %v", url, data, err)
		}
	}
}

func TestOthersCanReadAnUploadedFile(t *testing.T) {
	dir := t.TempDir()
	defer syscall.Umask(syscall.Umask(0o077))
	client, _ := newClient(t, Config{})
	must(t, client.Upload(t.Context(), "file://"+dir+"/a/b/c", fileOf(t, nil), UploadOptions{}))
	for name, want := range map[string]os.FileMode{"a": 0o755, "a/b": 0o755, "a/b/c": 0o644} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
}
