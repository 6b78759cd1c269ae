package main

import (
	"net"
	"net/http"
	"sync"
	"time"
)

// The suite is each host's init system. Hooks call it to stop and start
// the app, so the ledger has all their effects, in their true order.
const hookAddress = "127.0.0.1:9000"

// The steps that hooks take.
const (
	stepPrepare = "prepare" // the first pre hook, which leaves the app alone
	stepStop    = "stop"
	stepStart   = "start"
)

// stepTime is how long preparing and starting take. Two turns that overlap are then seen to.
const stepTime = 700 * time.Millisecond

func hookCommand(step, release string) string {
	return "curl -fsS http://" + hookAddress + "/$HOST/" + step + "/" + release
}

func (w *world) serveHooks() {
	mux := http.NewServeMux()
	mux.HandleFunc("/{host}/{step}/{release}", func(_ http.ResponseWriter, r *http.Request) {
		h := w.host(r.PathValue("host"))
		switch r.PathValue("step") {
		case stepPrepare:
			w.ledger.beginTurn(h.name, r.PathValue("release"))
			w.holds.wait(stepPrepare, h)
		case stepStop:
			w.ledger.stop(h.name)
		case stepStart:
			w.holds.wait(stepStart, h)
			w.ledger.start(h.name, h.inDest())
		}
	})
	w.serve(hookAddress, mux)
}

// serveApp answers Consul's check.
func (h *host) serveApp() {
	h.world.serve(h.appAddress(), http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		if !h.world.ledger.state(h.name).appWorks() {
			reply.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
}

func (w *world) serve(address string, handler http.Handler) {
	listener, err := net.Listen("tcp", address)
	w.must(err)
	go func() { w.must(http.Serve(listener, handler)) }()
}

// holds lets a scenario keep hosts inside a hook.
type holds struct {
	mu   sync.Mutex
	next *hold
}

// hold catches the next hosts that reach a step.
type hold struct {
	step     string
	room     int
	caught   []*host
	released chan struct{}
}

func (h *hold) release() { close(h.released) }

func (hs *holds) catch(step string, hosts int) *hold {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.next = &hold{step: step, room: hosts, released: make(chan struct{})}
	return hs.next
}

func (hs *holds) wait(step string, h *host) {
	hs.mu.Lock()
	next := hs.next
	caught := next != nil && next.step == step && len(next.caught) < next.room
	if caught {
		next.caught = append(next.caught, h)
	}
	hs.mu.Unlock()
	if caught {
		<-next.released
	} else {
		time.Sleep(stepTime)
	}
}

// awaitCaught returns the hosts in a hold, once it is full.
func (w *world) awaitCaught(h *hold) []*host {
	w.await("hosts reach the step "+h.step, func() bool {
		w.holds.mu.Lock()
		defer w.holds.mu.Unlock()
		return len(h.caught) == h.room
	})
	return h.caught
}
