package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"
)

// patience is how long anything may take that must happen. It allows for a loaded machine.
const patience = 2 * time.Minute

type scenario func(*world)

// world is one scenario's fleet: a Consul server, and six hosts in three zones.
type world struct {
	dir    string
	ledger *ledger
	server *host
	hosts  []*host
	holds  holds
	ended  chan error

	releases sync.Map // release ID → name
}

// play runs a scenario, and returns at the first broken invariant. The trace goes to stdout.
func play(name, dir string) error {
	s, err := findScenario(name)
	if err != nil {
		return err
	}
	if err := openNetwork(); err != nil {
		return err
	}
	w := &world{dir: dir, ended: make(chan error, 1)}
	w.server = &host{world: w, name: "server", address: "127.0.1.1"}
	var names []string
	for i, name := range []string{"a1", "a2", "b1", "b2", "c1", "c2"} {
		w.hosts = append(w.hosts, &host{world: w, name: name, address: fmt.Sprint("127.0.1.", 11+i)})
		names = append(names, name)
	}
	w.ledger = newLedger(names, os.Stdout, time.Now, w.end)
	go func() {
		s(w)
		w.end(nil)
	}()
	return <-w.ended
}

// end gives the scenario's verdict. The first one counts.
func (w *world) end(err error) {
	select {
	case w.ended <- err:
	default:
	}
}

// must ends the scenario, and the calling goroutine, on an error.
func (w *world) must(err error) {
	if err != nil {
		w.end(err)
		runtime.Goexit()
	}
}

func (w *world) await(what string, happened func() bool) {
	for start := time.Now(); !happened(); time.Sleep(50 * time.Millisecond) {
		if time.Since(start) > patience {
			w.showStatus()
			w.must(errors.New("timed out waiting until " + what))
		}
	}
}

func (w *world) path(parts ...string) string { return filepath.Join(w.dir, filepath.Join(parts...)) }

func (w *world) host(name string) *host {
	for _, h := range w.hosts {
		if h.name == name {
			return h
		}
	}
	return nil
}

// boot starts the fleet, healthy on a first release.
func (w *world) boot(sessionTTL time.Duration, maxUnavailable int) {
	w.serveHooks()
	w.server.startAgent()
	for _, h := range w.hosts {
		h.sessionTTL = sessionTTL
		h.serveApp()
		h.startAgent()
	}
	go w.watchConsul()
	w.await("all agents have joined, with their zones", w.allRegistered)
	first := w.push(release{name: "v0", maxUnavailable: maxUnavailable})
	for _, h := range w.hosts {
		h.startDeployer()
	}
	w.expectSuccess(first)
	w.await("Consul shows every host as healthy", w.ledger.allSettled)
}
