package health_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretcher/stretcher/lib/internal/host/health"
	"github.com/stretcher/stretcher/lib/job"
)

// The clock is synctest's, so the times are exact and nothing sleeps.
func TestAwaitNeedsPassesForTheWholeStablePeriod(t *testing.T) {
	const s = time.Second
	settings := job.Health{Interval: job.Duration(s), Timeout: job.Duration(10 * s), Stable: job.Duration(3 * s)}
	for _, c := range []struct {
		name string
		up   func(at time.Duration) bool
		took time.Duration
		want string
	}{
		{"up at once", func(time.Duration) bool { return true }, 3 * s, "<nil>"},
		{"up just before the timeout", func(at time.Duration) bool { return at >= 9*s }, 12 * s, "<nil>"},
		{"one failure restarts the count", func(at time.Duration) bool { return at != 2*s }, 6 * s, "<nil>"},
		{"never up", func(time.Duration) bool { return false }, 10 * s, "not healthy within 10s: down"},
		{
			"crashes after starting", func(at time.Duration) bool { return at < 2*s }, 10 * s,
			"passed, but did not stay healthy for 3s: down",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				err := health.Await(t.Context(), settings, func(context.Context) error {
					if c.up(time.Since(start)) {
						return nil
					}
					return errors.New("down")
				})
				if took := time.Since(start).Truncate(s); fmt.Sprint(err) != c.want || took != c.took {
					t.Errorf("got %v after %s, want %s after %s", err, took, c.want, c.took)
				}
			})
		})
	}
}

func TestAProbeThatHangsEndsAtTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := job.Health{Interval: job.Duration(time.Second), Timeout: job.Duration(time.Minute)}
		err := health.Await(t.Context(), settings, func(ctx context.Context) error {
			<-ctx.Done()
			return context.Cause(ctx)
		})
		if want := "not healthy within 1m0s: no answer in time"; fmt.Sprint(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	})
}

func TestHTTPPassesOn2xxAfterRedirects(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/up", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	mux.Handle("/moved", http.RedirectHandler("/up", http.StatusFound))
	mux.Handle("/lost", http.RedirectHandler("/missing", http.StatusFound))
	server := httptest.NewServer(mux)
	defer server.Close()
	for path, want := range map[string]string{
		"/up": "<nil>", "/moved": "<nil>", "/lost": "GET " + server.URL + "/lost: 404 Not Found",
	} {
		if err := health.HTTP(server.URL + path)(t.Context()); fmt.Sprint(err) != want {
			t.Errorf("%s: got %v, want %s", path, err, want)
		}
	}
}
