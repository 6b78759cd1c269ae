package consul_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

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
