package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet/fleettest"
	"github.com/stretcher/stretcher/lib/job"
)

// parked is the reason of a maintenance mode that someone else has set.
const parked = "being repaired"

// injectFaults mixes faults with what operators do. Each seed uses only some kinds, so those come often.
func (s *simulation) injectFaults() {
	faults := []func(*host){
		s.killProcesses, s.stall, s.stallAndResume, s.partition, s.partitionAndResume,
		s.loseRequests, s.loseSessions, s.crashService, s.reboot, s.park,
		s.silenceConsul, s.deliverLate, s.runBootScript, s.join, s.leave, s.emptyDest, s.goBackByHand,
	}
	s.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	faults = faults[:choose(s, 1, 2, 4, len(faults))]

	s.push(s.apps[0], release{})
	for range 14 {
		time.Sleep(s.between(0, choose(s, 2, 10, 30)))
		idle := s.is(func() bool { return !slices.ContainsFunc(s.hosts, (*host).busy) })
		switch {
		case s.steered && choose(s, true, false, false):
			s.steer(choose(s, s.apps...))
		case s.random.IntN(5) == 0 || idle && choose(s, true, false):
			s.operate(choose(s, s.apps...))
		default:
			choose(s, faults...)(s.pickHost())
		}
	}
}

func (s *simulation) operate(a *app) {
	switch s.random.IntN(8) {
	case 0, 1:
		s.push(a, release{})
	case 2:
		broken := choose(s, true, false)
		s.push(s.apps[0], release{broken: broken, fragile: !broken})
	case 3:
		s.halt(a)
	case 4:
		s.halt(a)
		time.Sleep(s.between(0, 30))
		s.resume(a)
	case 5, 6:
		s.resume(a)
	case 7:
		s.rollBack(a)
	}
}

func (s *simulation) between(least, most int) time.Duration {
	return time.Duration(least)*time.Second + time.Duration(1+s.random.Int64N(int64(most-least)*int64(time.Second)))
}

// lasting is how long a fault lasts: less than a lease, more than one, or more than a rollout's timeout.
func (s *simulation) lasting() time.Duration { return s.between(1, choose(s, 8, 45, 45, 150)) }

// pickHost prefers a host that holds a slot, where a fault does the most harm.
func (s *simulation) pickHost() (picked *host) {
	v, wantHolder := s.view(s.apps[0]), choose(s, true, false)
	s.locked(func() {
		present := slices.DeleteFunc(slices.Clone(s.hosts), func(h *host) bool { return h.left })
		holders := slices.DeleteFunc(slices.Clone(present), func(h *host) bool { return !v.Reports[h.name].Slot })
		if wantHolder && len(holders) > 0 {
			present = holders
		}
		picked = choose(s, present...)
	})
	return picked
}

func (s *simulation) killProcesses(h *host) {
	s.step(h.name, "FAULT its deploys are killed", h.killAll)
}

func (s *simulation) stall(h *host) {
	d := s.lasting()
	s.step(h.name, fmt.Sprint("FAULT its deploys stall for ", d), func() {
		h.eachProcess(func(p *process) { p.stalledUntil = time.Now().Add(d) })
		h.suspect()
	})
}

// stallAndResume is what an operator does about a host that seems dead.
func (s *simulation) stallAndResume(h *host) {
	s.stall(h)
	time.Sleep(s.between(15, 30))
	s.resume(s.apps[0])
}

func (s *simulation) partitionAndResume(h *host) {
	s.partition(h)
	time.Sleep(s.between(5, 30))
	s.resume(s.apps[0])
}

// partition cuts a host off. The other agents take a while to notice that, and also to notice its return.
func (s *simulation) partition(h *host) {
	d, noticed := s.lasting(), s.between(1, 6)
	if s.is(func() bool { return h.faulty }) {
		return
	}
	s.step(h.name, "FAULT is partitioned", func() { h.partitioned = true })
	s.after(noticed, h.name, "is taken for dead", func() { h.edit(func(n *fleettest.Node) { n.Cut = true }) })
	s.after(noticed+d, h.name, "is reachable again", func() {
		h.partitioned = false
		s.wakeWatches()
	})
	s.after(noticed+d+s.between(0, 3), h.name, "is taken for alive", func() {
		h.edit(func(n *fleettest.Node) { n.Cut = h.off })
	})
}

func (s *simulation) loseRequests(h *host) {
	d := s.lasting()
	s.step(h.name, fmt.Sprint("FAULT loses some requests for ", d), func() { h.lossyUntil = time.Now().Add(d) })
}

func (s *simulation) loseSessions(h *host) {
	s.step(h.name, "FAULT loses its sessions", func() {
		s.world.EndLeases(h.name)
		if len(s.apps) > 1 { // the other app now goes by the host's checks, which lag as after any fault
			h.lastFault = time.Now()
		}
		h.suspect()
	})
}

func (s *simulation) silenceConsul(*host) {
	d := s.lasting()
	s.step("consul", fmt.Sprint("FAULT is silent for ", d), func() { s.outage = time.Now().Add(d) })
}

func (s *simulation) crashService(h *host) {
	s.step(h.name, "FAULT its service crashes", func() { h.crashed = true })
	if choose(s, true, false) {
		s.after(s.lasting(), h.name, "its service is started again", func() { h.crashed = false })
	}
}

func (s *simulation) reboot(h *host) {
	if s.is(func() bool { return h.faulty }) {
		return
	}
	s.step(h.name, "FAULT loses power", func() {
		h.off = true
		h.killAll()
		h.edit(func(n *fleettest.Node) { n.Cut = true })
	})
	s.after(s.lasting(), h.name, "boots", func() {
		h.off = false
		clear(h.stoppedBy)
		h.startService(service)
		h.edit(func(n *fleettest.Node) { n.Cut, n.Passing = false, false })
		for _, in := range h.installs {
			in.delivered = 0
		}
		s.wakeWatches()
	})
}

func (s *simulation) park(h *host) {
	swap := func(from, to string) func() {
		return func() {
			h.edit(func(n *fleettest.Node) {
				if n.Drain == from {
					n.Drain = to
				}
			})
		}
	}
	s.step(h.name, "FAULT enters maintenance", swap("", parked))
	s.after(s.lasting(), h.name, "leaves maintenance", swap(parked, ""))
}

// runBeside runs work on a host beside its watch.
func (s *simulation) runBeside(h *host, what string, work func(*process)) {
	s.step(h.name, "FAULT "+what, func() {
		if !h.off {
			h.spawn(s.apps[0], work, func(bool) {})
		}
	})
}

// deliverLate gives a host any trigger there has been, so triggers come late, twice and out of order.
func (s *simulation) deliverLate(h *host) {
	t := choose(s, s.apps[0].triggers...)
	s.runBeside(h, "gets a late trigger for "+t.release.id, func(p *process) { p.handle(t) })
}

func (s *simulation) runBootScript(h *host) {
	triggers := s.apps[0].triggers
	last := triggers[len(triggers)-1]
	bare := trigger{event: job.Event{Source: job.Stdin}, release: last.release, paused: last.paused}
	s.runBeside(h, "runs its boot script for "+bare.release.id, func(p *process) { p.handle(bare) })
}

func (s *simulation) join(beside *host) {
	if len(s.hosts) < 8 {
		h := s.addHost(beside.zone, choose(s, true, false))
		s.step(h.name, fmt.Sprint("FAULT joins, registered: ", h.node().Service != ""), s.wakeWatches)
	}
}

func (s *simulation) leave(h *host) {
	if h == s.hosts[0] {
		return // one host always stays
	}
	s.step(h.name, "FAULT leaves", func() {
		h.killAll()
		h.left, h.off = true, true
		s.world.Remove(h.name)
	})
}

// emptyDest leaves the service running on the files that it has loaded.
func (s *simulation) emptyDest(h *host) {
	s.step(h.name, "FAULT its dest is emptied, unless a deploy is running", func() {
		if in := h.installs[service]; in.holder == nil {
			in.live, in.trying, in.unseen = nil, nil, true
		}
	})
}

func (s *simulation) goBackByHand(h *host) {
	var good []*release
	s.locked(func() { good = h.installs[service].good })
	if len(good) < 2 {
		return
	}
	s.runBeside(h, "goes back by hand", func(p *process) {
		d := p.newDeploy(good[len(good)-2], job.Event{Source: job.History})
		s.locked(func() { p.install.byHand = true })
		func() {
			defer s.locked(func() { p.install.byHand = false })
			d.lock()
		}()
		d.apply()
	})
}

// heal outlasts every fault that ends by itself.
func (s *simulation) heal() {
	time.Sleep(3 * time.Minute)
	s.step("operator", "no more faults", nil)
	s.liftHolds()
}
