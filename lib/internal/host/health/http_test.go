package health_test

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/host/health"
	"github.com/stretcher/stretcher/lib/job"
)

// service passes /up, redirects /go to its "to" parameter, and lists the requests that it gets.
type service struct {
	mu       sync.Mutex
	requests []string
}

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	host, _, _ := strings.Cut(r.Host, ":")
	s.requests = append(s.requests,
		strings.TrimSpace(host+r.URL.Path+" "+r.Header.Get("X-Token")+r.Header.Get("Authorization")+r.Referer()))
	switch r.URL.Path {
	case "/up":
		w.WriteHeader(http.StatusNoContent)
	case "/go":
		http.Redirect(w, r, r.FormValue("to"), http.StatusFound)
	case "/loop":
		http.Redirect(w, r, "/loop", http.StatusFound)
	default:
		http.NotFound(w, r)
	}
}

func (s *service) expect(t *testing.T, want ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.requests, want) {
		t.Errorf("got requests %q, want %q", s.requests, want)
	}
	s.requests = nil
}

func serve(t *testing.T, start func(*httptest.Server)) (*service, string) {
	s := new(service)
	server := httptest.NewUnstartedServer(s)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	start(server)
	t.Cleanup(server.Close)
	return s, server.URL
}

// ask probes once, and fails the test at a warning.
func ask(t *testing.T, check job.Health) error { return health.HTTP(check, t.Errorf)(t.Context()) }

func TestHTTPPassesOn2xxAfterRedirectsAndNamesWhatFailed(t *testing.T) {
	_, base := serve(t, (*httptest.Server).Start)
	for path, want := range map[string]string{
		"/up":                "<nil>",
		"/go?to=/up":         "<nil>",
		"/lost?key=hush":     "GET @/lost?xxxxx: 404 Not Found",
		"/go?to=/lost?hush":  "GET @/go?xxxxx: redirected to @/lost?xxxxx: 404 Not Found",
		"/go?to=/lost%23key": "GET @/go?xxxxx: redirected to @/lost: 404 Not Found",
		"/loop":              "GET @/loop: redirected to @/loop: stopped after 10 redirects",
	} {
		want = strings.ReplaceAll(want, "@", base)
		if err := ask(t, job.Health{URL: base + path}); fmt.Sprint(err) != want {
			t.Errorf("%s: got %v, want %s", path, err, want)
		}
	}
}

func TestAPasswordInTheURLIsSentButNotShown(t *testing.T) {
	s, base := serve(t, (*httptest.Server).Start)
	err := ask(t, job.Health{URL: strings.Replace(base, "//", "//me:hush@", 1) + "/go?to=/lost"})
	if err == nil || strings.Contains(err.Error(), "hush") {
		t.Errorf("got %v", err)
	}
	s.expect(t, "127.0.0.1/go Basic bWU6aHVzaA==", "127.0.0.1/lost Basic bWU6aHVzaA==")
}

func TestHeadersFollowARedirectOnTheHost(t *testing.T) {
	s, base := serve(t, (*httptest.Server).Start)
	headers := &job.Headers{"host": "localhost:1", "x-token": "$a `b`"}
	for _, to := range []string{"/up", base + "/up", "http://localhost:1/up"} {
		if err := ask(t, job.Health{URL: base + "/go?to=" + to, Headers: headers}); err != nil {
			t.Error(err)
		}
		s.expect(t, "localhost/go $a `b`", "localhost/up $a `b`")
	}
}

func TestAnotherHostGetsNoHeadersAndOneWarning(t *testing.T) {
	own, base := serve(t, (*httptest.Server).Start)
	other, elsewhere := serve(t, (*httptest.Server).Start)
	elsewhere = strings.Replace(elsewhere, "127.0.0.1", "localhost", 1)
	var warnings []string
	probe := health.HTTP(
		job.Health{URL: base + "/go?to=" + elsewhere + "/go?to=" + base + "/up", Headers: &job.Headers{"X-Token": "a"}},
		func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) })
	for range 2 {
		if err := probe(t.Context()); err != nil {
			t.Error(err)
		}
		other.expect(t, "localhost/go")
		own.expect(t, "127.0.0.1/go a", "127.0.0.1/up") // the other host has chosen the second
	}
	if len(warnings) != 1 || !strings.HasSuffix(warnings[0], ": "+elsewhere+"/go?xxxxx") {
		t.Errorf("got warnings %q", warnings)
	}
}

func TestInsecureAcceptsOnlyTheOwnHostsCertificate(t *testing.T) {
	_, base := serve(t, (*httptest.Server).StartTLS)
	if err := ask(t, job.Health{URL: base + "/up"}); !strings.Contains(hint.Of(err), "insecure") {
		t.Errorf("without insecure: got %v", err)
	}
	if err := ask(t, job.Health{URL: base + "/up", Insecure: true}); err != nil {
		t.Error(err)
	}
	away := base + "/go?to=" + strings.Replace(base, "127.0.0.1", "localhost", 1) + "/up"
	err := health.HTTP(job.Health{URL: away, Insecure: true}, t.Logf)(t.Context())
	if !strings.Contains(fmt.Sprint(err), "/up: tls: failed to verify") {
		t.Errorf("on another host: got %v", err)
	}
}

func TestTheCertificateMustNameTheHostHeader(t *testing.T) {
	_, base := serve(t, (*httptest.Server).StartTLS)
	err := ask(t, job.Health{URL: base + "/up", Headers: &job.Headers{"Host": "app.test:8443"}})
	if !strings.HasSuffix(fmt.Sprint(err), "not app.test") {
		t.Errorf("got %v", err)
	}
}

func TestASocketIsAskedForThePath(t *testing.T) {
	socket := t.TempDir() + "/s"
	s, _ := serve(t, func(server *httptest.Server) {
		listener, err := net.Listen("unix", socket)
		if err != nil {
			t.Fatal(err)
		}
		_ = server.Listener.Close()
		server.Listener = listener
		server.Start()
	})
	if err := ask(t, job.Health{URL: "unix://" + socket + ":/go?to=http://localhost/up"}); err != nil {
		t.Error(err)
	}
	s.expect(t, "localhost/go", "localhost/up")

	other, elsewhere := serve(t, (*httptest.Server).Start)
	check := job.Health{URL: "unix://" + socket + ":/go?to=" + elsewhere + "/up", Headers: &job.Headers{"X-Token": "a"}}
	warned := false
	if err := health.HTTP(check, func(string, ...any) { warned = true })(t.Context()); err != nil || !warned {
		t.Errorf("got %v, warned: %t", err, warned)
	}
	s.expect(t, "localhost/go a")
	other.expect(t, "127.0.0.1/up")
}
