package retry

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretcher/stretcher/lib/internal/store/backend"
)

func TestWaitsBetweenRetries(t *testing.T) {
	policy := New(new(uint(1000)), nil, nil)
	for retried, limit := range map[uint]time.Duration{0: time.Second, 2: 4 * time.Second, 900: maxBackoff} {
		seen := map[time.Duration]bool{}
		for range 20 {
			wait, _ := policy.wait(retried, backend.Transient{Err: backend.ErrCut})
			seen[wait] = true
			if wait < limit/2 || wait > limit {
				t.Errorf("after %d retries: wait %s, want %s to %s", retried, wait, limit/2, limit)
			}
		}
		if len(seen) == 1 {
			t.Errorf("after %d retries: no jitter", retried)
		}
	}

	policy = New(nil, new(2*time.Second), nil)
	for header, want := range map[string]time.Duration{
		"": 2 * time.Second, "soon": 2 * time.Second, "7": 7 * time.Second, "86400": maxRetryAfter,
		"Mon, 01 Jan 2001 00:00:09 GMT": 9 * time.Second,
	} {
		resp := &http.Response{StatusCode: 429,
			Header: http.Header{"Retry-After": {header}, "Date": {"Mon, 01 Jan 2001 00:00:00 GMT"}}}
		if got, _ := policy.wait(0, backend.Refusal(resp, "", backend.Range{})); got != want {
			t.Errorf("Retry-After %q: wait %s, want %s", header, got, want)
		}
	}
}
