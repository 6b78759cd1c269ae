package store

import (
	"bytes"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/store/backend"
)

type fileSink struct{ *os.File }

func (f fileSink) Reset() error { return f.Truncate(0) }

// inRanges downloads over four connections, and checks the progress reported.
func inRanges(t *testing.T, client *Client, url string) ([]byte, Result, error) {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "sink"))
	must(t, err)
	var last [2]int64
	result, failed := client.Download(t.Context(), url, fileSink{file}, Options{
		Connections: 4, Progress: func(arrived, size int64) { last = [2]int64{arrived, size} },
	})
	got, err := io.ReadAll(file)
	must(t, errors.Join(err, file.Close()))
	if size := int64(len(got)); failed == nil && (result.Size != size || last != [2]int64{size, size}) {
		t.Errorf("got %d bytes, %+v, and last progress %v", size, result, last)
	}
	return got, result, failed
}

// testParallel runs against a real server, behind a proxy that only counts and waits.
func testParallel(t *testing.T, s store) {
	data, newer := noise(6, splitFrom+1), noise(7, splitFrom+1)
	target, err := url.Parse(s.server)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog, proxy.Transport = log.New(io.Discard, "", 0), backend.NewTransport()
	s.put(t, "large", data, "")

	t.Run("a large object comes in ranges", func(t *testing.T) {
		base, requests := script(t, proxy.ServeHTTP)
		url := s.prefix(t, base) + "large"
		client, logged := newClient(t, Config{})
		got, result, err := inRanges(t, client, url)
		must(t, err)
		if !bytes.Equal(got, data) || requests.Load() != 4 || result.Transferred != result.Size || logged.Len() > 0 {
			t.Fatalf("%d requests, %+v, logged %q", requests.Load(), result, logged)
		}
	})
	t.Run("ranges of two versions are never mixed", func(t *testing.T) {
		replace := sync.OnceFunc(func() { s.put(t, "large", newer, "") })
		base, _ := script(t, proxy.ServeHTTP, proxy.ServeHTTP, func(w http.ResponseWriter, r *http.Request) {
			replace()
			proxy.ServeHTTP(w, r)
		})
		url := s.prefix(t, base) + "large"
		client, _ := newClient(t, Config{})
		got, _, err := inRanges(t, client, url)
		must(t, err)
		if !bytes.Equal(got, newer) && !bytes.Equal(got, data) {
			t.Fatal("got neither version")
		}
	})
}

func TestRangeFaults(t *testing.T) {
	data := noise(1, splitFrom)
	good, old := content(data, "ETag", `"a"`), content(noise(2, splitFrom), "ETag", `"old"`)
	whole := func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Range")
		good(w, r)
	}
	cut := func(w http.ResponseWriter, r *http.Request) { good(&cutWriter{w, 100_000}, r) }
	none := func(w http.ResponseWriter, r *http.Request) {
		reply(200, data, "ETag", `"a"`, "Accept-Ranges", "none", "Content-Length", "16777216")(w, r)
	}
	type steps = []http.HandlerFunc
	for name, c := range map[string]struct {
		steps    steps
		requests int32 // 0 for a download that starts again
		logged   string
	}{
		"no validator":         {steps{content(data)}, 1, ""},
		"weak validator":       {steps{content(data, "ETag", `W/"a"`)}, 1, ""},
		"ranges ruled out":     {steps{none}, 1, ""},
		"ranges ignored":       {steps{whole}, 2, ""},
		"a URL for one use":    {steps{good, reply(403, nil)}, 2, ""},
		"mirrors differ":       {steps{good, old}, 2, ""},
		"first reply cut":      {steps{cut, good}, 5, "retry 1 of 3"},
		"a range cut":          {steps{good, good, cut, good}, 5, "retry 1 of 3"},
		"a range fails":        {steps{good, good, reply(500, nil), good}, 5, "retry 1 of 3"},
		"ranges ignored later": {steps{good, good, whole}, 0, "sent the whole object; starting again"},
		"replaced midway":      {steps{old, old, good}, 0, "changed during the download; starting again"},
	} {
		t.Run(name, func(t *testing.T) {
			url, requests := script(t, c.steps...)
			client, logged := newClient(t, Config{})
			got, result, err := inRanges(t, client, url)
			must(t, err)
			if !bytes.Equal(got, data) || !strings.Contains(logged.String(), c.logged) ||
				c.logged == "" && logged.Len() > 0 {
				t.Errorf("right bytes: %t, logged %q", bytes.Equal(got, data), logged)
			}
			if c.requests > 0 && (requests.Load() != c.requests || result.Transferred != result.Size) {
				t.Errorf("%d requests, want %d; %+v", requests.Load(), c.requests, result)
			}
		})
	}
	t.Run("retries run out", func(t *testing.T) {
		for _, status := range []int{500, 503} {
			url, _ := script(t, good, good, reply(status, nil))
			client, _ := newClient(t, Config{})
			_, _, err := inRanges(t, client, url)
			wantError(t, err, "download "+url+": "+backend.StatusText(status)+" (tried 4 times)")
		}
	})
}

// cutWriter drops what follows the first bytes of a reply.
type cutWriter struct {
	http.ResponseWriter
	left int
}

func (c *cutWriter) Write(p []byte) (int, error) {
	c.left -= len(p)
	if c.left < 0 {
		return 0, backend.ErrCut
	}
	return c.ResponseWriter.Write(p)
}

func TestSmallObjectsTakeOneRequest(t *testing.T) {
	data := noise(1, splitFrom-1)
	url, requests := script(t, content(data, "ETag", `"a"`))
	client, _ := newClient(t, Config{})
	if got, _, err := inRanges(t, client, url); !bytes.Equal(got, data) || requests.Load() != 1 {
		t.Fatalf("%d requests: %v", requests.Load(), err)
	}
}

func TestBusyServerGetsFewerConnections(t *testing.T) {
	r := &ranges{workers: 2, queue: []piece{{offset: 2}}}
	if !r.retire(piece{offset: 1}) || r.retire(piece{}) || !slices.Equal(r.queue, []piece{{offset: 1}, {offset: 2}}) {
		t.Fatalf("left %d workers with %v", r.workers, r.queue)
	}
}

func TestRangesAreNotMultiplexed(t *testing.T) {
	data := noise(1, splitFrom)
	var requests, multiplexed atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if r.ProtoMajor != 1 {
			multiplexed.Add(1)
		}
		content(data, "ETag", `"a"`)(w, r)
	}))
	server.EnableHTTP2 = true
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		0o600))
	t.Setenv("AWS_CA_BUNDLE", bundle)
	t.Setenv("AWS_ENDPOINT_URL", server.URL)

	for _, url := range []string{server.URL, "s3://bucket/key"} {
		client, _ := newClient(t, Config{})
		trusted := server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
		client.web.Transport.TLSClientConfig.RootCAs = trusted
		got, _, err := inRanges(t, client, url)
		if n := requests.Swap(0); !bytes.Equal(got, data) || n != 4 || multiplexed.Load() > 0 {
			t.Errorf("%s: %d requests, %d on HTTP/2: %v", url, n, multiplexed.Load(), err)
		}
	}
}
