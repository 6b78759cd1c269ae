package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet/fleettest"
	"github.com/stretcher/stretcher/lib/job"
)

// host is the truth about one machine. Its methods need the simulation's lock.
type host struct {
	sim        *simulation
	name, zone string
	installs   map[string]*install // by app
	registered time.Time           // when it became an instance

	running   *release // what the service has loaded, or nil
	startedAt time.Time
	starts    int                 // how often the service has started
	stoppedBy map[string]*process // the apps whose hooks have the service down

	crashed, off, left bool
	forgotten          bool      // the fleet does not count it until it serves again
	partitioned        bool      // its packets are lost; the registry notices later
	lossyUntil         time.Time // until then, some of its requests and replies are lost

	up         bool      // its service answers
	ready      bool      // it is also an instance, and in no maintenance mode
	serving    bool      // it is also taken for alive, and so is sent traffic
	faulty     bool      // something is wrong with it that is not a deploy's doing
	lastUp     time.Time // the last step at which it was up
	readySince time.Time
	lastFault  time.Time // when that began, or took it out of traffic
}

// install is one app on one host.
type install struct {
	live    *release              // what dest holds, or nil
	good    []*release            // those that were deployed with success, oldest first
	handled map[string]job.Status // by the ID of the trigger
	holder  *process              // has the app's lock
	held    bool
	wasHeld bool // since its last deploy began, so another canary may have taken its place
	byHand  bool // someone waits for that lock, to go back by hand

	processes []*process
	delivered int  // how many of the app's triggers the watch has seen
	watching  bool // its watch is about to run its handler, or is running it

	// unseen says that dest has changed, and no run has had the chance to report that.
	unseen bool
	// unheard says that the last run failed, and could not tell the fleet.
	unheard bool
	// trying is the release that a deploy has begun to install, until the host has a fault or the deploy fails.
	trying *release
}

// addHost starts an empty host. One that is not registered registers itself when its service starts.
func (s *simulation) addHost(zone string, registered bool) *host {
	h := &host{sim: s, zone: zone, installs: map[string]*install{}, stoppedBy: map[string]*process{}}
	for _, a := range s.apps {
		h.installs[a.name] = &install{handled: map[string]job.Status{}}
	}
	s.locked(func() {
		h.name = fmt.Sprint(zone, len(s.hosts))
		s.hosts = append(s.hosts, h)
		h.edit(func(n *fleettest.Node) {
			n.Zone = zone
			if registered {
				n.Service = service
			}
		})
	})
	return h
}

func (h *host) node() fleettest.Node { return h.sim.world.Node(h.name) }

func (h *host) edit(change func(*fleettest.Node)) {
	if !h.left {
		h.sim.world.Edit(h.name, change)
	}
}

// update works out whether the host serves. Its check notices a change only at its next run.
func (h *host) update() {
	n, now := h.node(), time.Now()
	up := h.running != nil && !h.running.broken && !h.crashed && !h.off && len(h.stoppedBy) == 0
	if n.Service != "" && !n.Cut && h.registered.IsZero() {
		h.registered = now
	}
	if up != h.up {
		time.AfterFunc(h.sim.vary(h.name+" check", 0, fleettest.CheckInterval), func() { h.sim.locked(h.runCheck) })
	}
	if h.up || up {
		h.lastUp = now
	}
	wasUp := h.up
	h.up = up

	ready := up && n.Service != "" && n.Drain == "" && !h.left
	if ready && !h.ready {
		h.readySince = now
	}
	served := h.serving
	h.ready, h.serving = ready, ready && !n.Cut

	h.forgotten = h.forgotten && (!h.serving || !n.Passing)
	faulty := h.crashed || h.off || h.left || h.partitioned || n.Cut || n.Drain == parked
	if faulty && (!h.faulty || served || h.crashed && wasUp) {
		h.lastFault = now
	}
	h.faulty = faulty
	for _, in := range h.installs {
		if faulty {
			in.trying = nil
		}
	}
}

func (h *host) runCheck() {
	h.edit(func(n *fleettest.Node) { n.Passing = h.up })
	h.sim.checkClaims()
}

// startService loads what dest holds. A fragile release dies a little later.
func (h *host) startService(app string) {
	maps.DeleteFunc(h.stoppedBy, func(by string, p *process) bool { return by == app || p.ctx.Err() != nil })
	h.running, h.crashed = h.installs[service].live, false
	h.starts, h.startedAt = h.starts+1, time.Now()
	if h.running == nil {
		return
	}
	h.edit(func(n *fleettest.Node) { n.Service = service })
	if starts := h.starts; h.running.fragile {
		h.sim.after(h.sim.vary(h.name, 4*time.Second, 10*time.Second), h.name, "a fragile release dies", func() {
			h.crashed = h.crashed || h.starts == starts
		})
	}
}

func (h *host) eachProcess(do func(*process)) {
	for _, app := range slices.Sorted(maps.Keys(h.installs)) {
		for _, p := range h.installs[app].processes {
			do(p)
		}
	}
}

func (h *host) killAll() { h.eachProcess((*process).kill) }

// suspect is for a fault that can make the host's deploys seem dead. Another canary may then take their place.
func (h *host) suspect() {
	h.eachProcess(func(p *process) { p.suspect = true })
}

// busy reports whether a deploy runs on the host, or is about to.
func (h *host) busy() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(h.installs)), func(in *install) bool {
		return in.watching || len(in.processes) > 0
	})
}
