package simulation

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet/fleettest"
)

// process is one run of the pipeline. It can be stalled or killed whenever it waits or makes a request.
type process struct {
	sim     *simulation
	host    *host
	app     *app
	install *install
	name    string
	ctx     context.Context
	cancel  context.CancelFunc

	stalledUntil time.Time
	lostRequest  bool
	suspect      bool // the fleet may have taken it for dead

	standsIn, disrupts bool // its deploy is of a stand-in; it has been admitted
	beforeHold         bool // that deploy was past stopping when its host was held
}

// spawn runs work in a new process, and then exited, however the process has ended. It needs the lock.
func (h *host) spawn(a *app, work func(*process), exited func(killed bool)) {
	s, in := h.sim, h.installs[a.name]
	p := &process{sim: s, host: h, app: a, install: in, name: h.name + "/" + a.name}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	in.processes = append(in.processes, p)
	go func() {
		defer s.locked(func() {
			killed := p.ctx.Err() != nil
			in.processes = slices.DeleteFunc(in.processes, func(other *process) bool { return other == p })
			if in.holder == p {
				in.holder = nil
			}
			p.cancel()
			exited(killed)
		})
		p.wait(time.Millisecond, 50*time.Millisecond)
		work(p)
	}()
}

func (p *process) kill() {
	p.cancel()
	p.install.trying = nil
}

// schedule returns when the process may run. If that has been killed, the calling goroutine ends instead.
func (p *process) schedule(name string) {
	for {
		var left time.Duration
		p.sim.locked(func() { left = time.Until(p.stalledUntil) })
		if p.ctx.Err() != nil {
			runtime.Goexit()
		}
		if left <= 0 {
			return
		}
		p.sleep(left + p.sim.vary(p.name+name, 0, time.Millisecond))
	}
}

func (p *process) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-p.ctx.Done():
	}
}

// wait stands for work that takes some time.
func (p *process) wait(least, most time.Duration) {
	p.sleep(p.sim.vary(p.name, least, most))
	p.schedule("")
}

func (p *process) step(what string, change func()) {
	if p.ctx.Err() != nil {
		runtime.Goexit()
	}
	p.sim.step(p.name, what, change)
}

var errLost = errors.New("no answer")

// network delays every request and every reply, and loses them while a fault lasts.
func (p *process) network(ctx context.Context, r fleettest.Request) error {
	s, h, name := p.sim, p.host, fmt.Sprint(p.name, r.Name, r.Reply)
	if r.Reply && r.Name == "report" {
		s.locked(s.checkClaims)
	}
	time.Sleep(s.vary(name, 100*time.Microsecond, 20*time.Millisecond))
	p.schedule(name)
	lost := !r.Local && s.is(func() bool {
		unlucky := time.Now().Before(h.lossyUntil) && s.vary(name, 0, 4) == 0
		return h.partitioned || time.Now().Before(s.outage) || unlucky
	})
	if !lost && ctx.Err() == nil {
		return nil
	}
	if !strings.HasPrefix(r.Name, "await") {
		s.locked(func() { p.lostRequest, p.suspect = true, true })
	}
	select {
	case <-time.After(s.vary(name, 0, 2*time.Second)):
		p.schedule(name)
		return errLost
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

var logTime = regexp.MustCompile(`^\S*\d\d:\d\d:\d\d\S* `)

// Write puts the process's log in the trace.
func (p *process) Write(text []byte) (int, error) {
	if p.ctx.Err() == nil {
		p.sim.locked(func() { p.sim.note(p.name, "log"+strings.TrimSpace(logTime.ReplaceAllString(string(text), ""))) })
	}
	return len(text), nil
}
