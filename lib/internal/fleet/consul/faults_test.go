package consul_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/consul"
)

// mock returns a client of a server that plays a fault.
func mock(t *testing.T, handler http.HandlerFunc) *consul.Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := consul.ConnectTo(server.URL, server.Client())
	must(t, err)
	return client
}

func TestARestartedServerDoesNotHideAKey(t *testing.T) {
	client := mock(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Consul-Index", "1")
		w.Header().Set("X-Consul-LastContact", "0")
		if !r.URL.Query().Has("consistent") {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		_, _ = fmt.Fprint(w, `[{"Key":"k","Value":"eA==","ModifyIndex":1}]`)
	})
	if entry, err := client.Get(t.Context(), "k"); err != nil || string(entry.Value) != "x" {
		t.Fatalf("got %+v, %v; want the value x", entry, err)
	}
}

func replying(t *testing.T, code int, body string) *consul.Client {
	return mock(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		_, _ = fmt.Fprint(w, body)
	})
}

// errorsOf makes one request of each kind that Consul's client reads in a way of its own.
func errorsOf(ctx context.Context, c *consul.Client) map[string]error {
	errs := map[string]error{"write": c.Write(ctx, "test", fleet.Op{Key: "k"}), "drain": c.Drain(ctx, "web", "")}
	_, errs["get"] = c.Get(ctx, "k")
	_, _, errs["list"] = c.List(ctx, "k/")
	_, errs["renew"] = c.RenewLease(ctx, "id")
	_, errs["local instances"] = c.LocalInstances(ctx, web)
	_, _, errs["instances"] = c.Instances(ctx, web)
	return errs
}

func TestAnotherServersReplyIsNeitherAnAnswerNorADenial(t *testing.T) {
	const page = "\n<html><h1>Permission denied</h1></html>"
	for _, code := range []int{200, 401, 403, 404, 409, 502, 503} {
		for _, body := range []string{page, "nothing here"} {
			for request, err := range errorsOf(t.Context(), replying(t, code, body)) {
				if err == nil || errors.Is(err, fleet.ErrDenied) || errors.Is(err, fleet.ErrConflict) ||
					!strings.Contains(err.Error(), fmt.Sprint("HTTP ", code)) ||
					!strings.Contains(hint.Of(err), "CONSUL_HTTP_ADDR") {
					t.Errorf("%s, answered with %d %q, gave %v", request, code, body, err)
				}
			}
		}
	}
}

func TestADenialKeepsThePermissionThatNewerAgentsName(t *testing.T) {
	t.Setenv("CONSUL_HTTP_TOKEN", "some")
	client := replying(t, http.StatusForbidden, "rpc error making call: Permission denied: token lacks 'key:read'")
	for request, err := range errorsOf(t.Context(), client) {
		if !errors.Is(err, fleet.ErrDenied) || !strings.HasSuffix(err.Error(), "denied: token lacks 'key:read'") {
			t.Errorf("%s gave %v", request, err)
		}
	}
}

func TestOnlyFailedConditionsAreAConflict(t *testing.T) {
	const key = "Permission denied, index is stale"
	stale := fmt.Sprintf("failed to set key %q, index is stale", key)
	for _, test := range []struct {
		reasons  []string
		conflict bool
	}{
		{[]string{stale}, true},
		{[]string{fmt.Sprintf("failed to lock key %q due to lock delay", key)}, true},
		{[]string{fmt.Sprintf("a policy forbids %q", key)}, false},
		{[]string{stale, "no space left"}, false},
	} {
		var failed api.TxnResponse
		for _, reason := range test.reasons {
			failed.Errors = append(failed.Errors, &api.TxnError{What: reason})
		}
		body, _ := json.Marshal(failed)
		err := replying(t, http.StatusConflict, string(body)).Write(t.Context(), "test", fleet.Op{Key: key})
		if err == nil || errors.Is(err, fleet.ErrDenied) || errors.Is(err, fleet.ErrConflict) != test.conflict ||
			!strings.HasSuffix(err.Error(), test.reasons[len(test.reasons)-1]) {
			t.Errorf("%q gave %v", test.reasons, err)
		}
	}
}

func TestACheckWithoutATimeoutHasTheDefaultOfItsType(t *testing.T) {
	for fields, seconds := range map[string]time.Duration{
		`"http"`: 10, `"tcp"`: 10, `"grpc"`: 10, `"h2ping"`: 10, `"script"`: 30, `"udp"`: 30, `"os_service"`: 30,
		`""`: 30, `"http","Timeout":""`: 10, `"http","Timeout":"0s"`: 10, `"http","Timeout":"2s"`: 2,
		`"script","Timeout":"1m0s"`: 60, `"ttl"`: 0, `"alias"`: 0, `"docker","Timeout":"2s"`: 0,
	} {
		checks, err := replying(t, http.StatusOK, `{"c":{"Type":`+fields+`}}`).LocalChecks(t.Context())
		if err != nil || len(checks) != 1 || checks[0].Timeout != seconds*time.Second {
			t.Errorf("type %s gave %+v, %v; want %d s", fields, checks, err, seconds)
		}
	}
}
