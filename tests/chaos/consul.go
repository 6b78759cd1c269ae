package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// ask sends a request to the host's agent, and decodes the reply if there is a place for it.
func (h *host) ask(method, path string, reply any) error {
	request, err := http.NewRequest(method, "http://"+h.apiAddress()+"/v1/"+path, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: 3 * time.Second}).Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	switch {
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("%s on %s: %s", path, h.name, response.Status)
	case reply == nil:
		return nil
	}
	return json.NewDecoder(response.Body).Decode(reply)
}

type instance struct {
	Node struct {
		Node string
		Meta map[string]string
	}
	Checks []struct{ CheckID, Status string }
}

func (w *world) instances() []instance {
	var all []instance
	if w.server.ask("GET", "health/service/web", &all) != nil {
		return nil
	}
	return all
}

func (w *world) allRegistered() bool {
	zoned := 0
	for _, i := range w.instances() {
		if i.Node.Meta["zone"] != "" {
			zoned++
		}
	}
	return zoned == len(w.hosts)
}

// watchConsul tells the ledger what Consul shows, which is all that the fleet can know of a fault.
func (w *world) watchConsul() {
	for range time.Tick(200 * time.Millisecond) {
		for _, i := range w.instances() {
			var s shown
			for _, c := range i.Checks {
				s.dead = s.dead || c.Status != "passing" && c.CheckID == "serfHealth"
				s.failing = s.failing || c.Status != "passing" && c.CheckID == "service:web"
			}
			w.ledger.consulShows(i.Node.Node, s)
		}
	}
}

// leader returns the host that grants slots, or "". Scenarios aim their faults by it.
func (w *world) leader() string {
	var keys []struct {
		Value   []byte
		Session string
	}
	if w.server.ask("GET", "kv/stretcher/v1/web/control/leader", &keys) != nil || keys[0].Session == "" {
		return ""
	}
	return string(keys[0].Value)
}

// reachesServer reports whether requests through the host's agent are answered.
func (h *host) reachesServer() bool { return h.ask("GET", "kv/deploy/web", nil) == nil }
