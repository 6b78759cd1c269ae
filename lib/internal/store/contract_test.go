package store

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/store/backend"
	"github.com/stretcher/stretcher/lib/job"
)

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func gzipped(t *testing.T, data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(data)
	must(t, errors.Join(err, w.Close()))
	return packed.Bytes()
}

// newClient returns a client that retries without waiting, and its log.
func newClient(t *testing.T, config Config) (*Client, *strings.Builder) {
	if config.RetryWait == nil {
		config.RetryWait = new(job.Duration)
	}
	var out strings.Builder
	client, err := New(config, logging.New(&out, "test", "text"))
	must(t, err)
	return client, &out
}

func download(t *testing.T, url string, want []byte) Result {
	t.Helper()
	client, _ := newClient(t, Config{})
	sink := &limitedBuffer{limit: 1 << 30}
	result, err := client.Download(t.Context(), url, sink, Options{})
	must(t, err)
	if !bytes.Equal(sink.data, want) || result.Size != int64(len(want)) {
		t.Fatalf("%s: got %d bytes (%+v) that are not the %d stored", url, len(sink.data), result, len(want))
	}
	return result
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

// cutOnce returns a proxy for server that cuts its first reply after keep bytes,
// and calls between before it passes on the second request.
func cutOnce(t *testing.T, server string, keep int64, between func()) string {
	target, err := url.Parse(server)
	must(t, err)
	var requests atomic.Int32
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.FlushInterval, proxy.ErrorLog, proxy.Transport = -1, log.New(io.Discard, "", 0), backend.NewTransport()
	proxy.ModifyResponse = func(resp *http.Response) error {
		if requests.Load() == 1 {
			cut := io.MultiReader(io.LimitReader(resp.Body, keep), iotest.ErrReader(backend.ErrCut))
			resp.Body = backend.Body(cut.Read, resp.Body.Close)
		}
		return nil
	}
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 2 {
			between()
		}
		proxy.ServeHTTP(w, r)
	})
}

// TestContract is the suite that every kind of store passes, each on a real server or directory.
func TestContract(t *testing.T) {
	kinds := map[string]func(*testing.T) store{"file": startFiles, "http": startHTTP, "s3": startS3, "gs": startGCS}
	for name, start := range kinds {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			testReading(t, s)
			testRanges(t, s)
			testUploads(t, s)
			if name != "http" {
				testFolders(t, s)
			}
			if s.server != "" {
				testResuming(t, s)
				testParallel(t, s)
			}
			if s.pinned != nil {
				testObjectStore(t, s)
			}
		})
	}
}

func testReading(t *testing.T, s store) {
	prefix := s.prefix(t, s.server)
	client, _ := newClient(t, Config{})

	t.Run("any size", func(t *testing.T) {
		for _, size := range []int{0, 1, 3 << 20} {
			s.put(t, "sized", noise(1, size), "")
			download(t, prefix+"sized", noise(1, size))
		}
	})
	t.Run("awkward names", func(t *testing.T) {
		for written, key := range map[string]string{
			"a b": "a b", "c%20d": "c d", "v1+2": "v1+2", "日本/é": "日本/é", "e//f": "e//f", "g%23h": "g#h",
		} {
			s.put(t, key, []byte(key), "")
			download(t, prefix+written, []byte(key))
		}
	})
	t.Run("upper-case scheme", func(t *testing.T) {
		s.put(t, "upper", []byte("x"), "")
		scheme, rest, _ := strings.Cut(prefix, ":")
		download(t, strings.ToUpper(scheme)+":"+rest+"upper", []byte("x"))
	})
	t.Run("missing object", func(t *testing.T) {
		if _, err := client.ReadAll(t.Context(), prefix+"absent", 10); !errors.Is(err, ErrNotFound) {
			t.Fatalf("got %v", err)
		}
	})
	t.Run("size limit", func(t *testing.T) {
		s.put(t, "limited", noise(1, 1025), "")
		_, err := client.ReadAll(t.Context(), prefix+"limited", 1025)
		must(t, err)
		_, err = client.ReadAll(t.Context(), prefix+"limited", 1024)
		wantError(t, err, "larger than the limit of 1 KiB")
	})
}

func testRanges(t *testing.T, s store) {
	client, _ := newClient(t, Config{IdleTimeout: job.Duration(time.Minute)})
	object, err := client.object(s.prefix(t, s.server)+"ranged", 0)
	must(t, err)
	data := noise(2, 100_000)
	s.put(t, "ranged", data, "")
	whole, err := object.Open(t.Context(), backend.Range{})
	must(t, err)
	must(t, whole.Body.Close())

	t.Run("ranges", func(t *testing.T) {
		for span, want := range map[[2]int64][]byte{
			{0, 1}: data[:1], {10, 500}: data[10:510], {70_000, 0}: data[70_000:], {99_990, 500}: data[99_990:],
		} {
			part, err := object.Open(t.Context(),
				backend.Range{Offset: span[0], Length: span[1], Version: whole.Version})
			must(t, err)
			got, err := io.ReadAll(part.Body)
			must(t, errors.Join(err, part.Body.Close()))
			if !bytes.Equal(got, want) || !part.Ranged || part.Size != int64(len(data)) {
				t.Errorf("range %v: got %d bytes in %+v", span, len(got), part)
			}
		}
	})
	t.Run("a peek stops where the object ends", func(t *testing.T) {
		got, _, err := client.Peek(t.Context(), s.prefix(t, s.server)+"ranged", Span{99_990, 500}, Options{})
		if err != nil || !bytes.Equal(got, data[99_990:]) {
			t.Errorf("got %d bytes, %v", len(got), err)
		}
	})
	t.Run("a pinned range never comes from a newer version", func(t *testing.T) {
		s.put(t, "ranged", noise(3, len(data)), "")
		part, err := object.Open(t.Context(), backend.Range{Offset: 10, Version: whole.Version})
		if errors.Is(err, backend.ErrChanged) {
			return
		}
		must(t, err) // a bucket that keeps old versions
		got, err := io.ReadAll(part.Body)
		must(t, errors.Join(err, part.Body.Close()))
		if !bytes.Equal(got, data[10:]) {
			t.Fatal("got bytes of the new version")
		}
	})
}

func testResuming(t *testing.T, s store) {
	data, newer := noise(4, 300_000), noise(5, 300_000)
	t.Run("a cut download resumes", func(t *testing.T) {
		s.put(t, "cut", data, "")
		result := download(t, s.prefix(t, cutOnce(t, s.server, 100_000, func() {}))+"cut", data)
		if result.Transferred != result.Size {
			t.Fatalf("started again: %+v", result)
		}
	})
	t.Run("a replaced object is never spliced", func(t *testing.T) {
		s.put(t, "replaced", data, "")
		url := s.prefix(t, cutOnce(t, s.server, 100_000, func() { s.put(t, "replaced", newer, "") })) + "replaced"
		client, _ := newClient(t, Config{})
		sink := &limitedBuffer{limit: 1 << 20}
		_, err := client.Download(t.Context(), url, sink, Options{})
		must(t, err)
		if !bytes.Equal(sink.data, newer) && !bytes.Equal(sink.data, data) {
			t.Fatal("got neither version")
		}
	})
}

func testObjectStore(t *testing.T, s store) {
	prefix := s.prefix(t, s.server)
	t.Run("gzip encoding is kept for archives and undone for manifests", func(t *testing.T) {
		packed := gzipped(t, []byte("src: x\n"))
		s.put(t, "encoded", packed, "gzip")
		download(t, prefix+"encoded", packed)
		client, _ := newClient(t, Config{})
		if got, err := client.ReadAll(t.Context(), prefix+"encoded", 100); string(got) != "src: x\n" {
			t.Fatalf("got %q, %v", got, err)
		}
	})
	t.Run("a version in the URL", func(t *testing.T) {
		key, query := s.pinned(t, []byte("first"), []byte("second"))
		download(t, prefix+key+query, []byte("first"))
		download(t, prefix+key, []byte("second"))
	})
}
