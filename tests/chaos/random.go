package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

// movesPerRound is how many faults and commands a round has.
const movesPerRound = 16

// round is a random scenario. The seed fixes its moves, but not the timing of the processes that they hit.
type round struct {
	*world
	random *rand.Rand
	rule   release // the limits, which all of its releases share
	packed int
	latest *wait

	faults sync.WaitGroup
	busy   sync.Map // the hosts, and the network, that have a fault
}

func randomRound(seed uint64) scenario {
	return func(w *world) {
		r := &round{world: w, random: rand.New(rand.NewPCG(seed, 0))}
		r.rule = release{maxUnavailable: 1 + r.random.IntN(3), maxFailures: r.random.IntN(3)}
		w.boot(shortTTL, r.rule.maxUnavailable)
		r.latest = w.push(r.newRelease(false))
		for i := range uint64(movesPerRound) {
			// Each part has its own numbers, so what one draws does not shift the moves after it.
			for j, part := range []func(){r.keepRolling, r.pause, r.move} {
				r.random = rand.New(rand.NewPCG(seed, 1+3*i+uint64(j)))
				part()
			}
		}
		r.faults.Wait()
		r.finish()
	}
}

func (r *round) between(least, most time.Duration) time.Duration {
	return least + time.Duration(r.random.Int64N(int64(most-least)))
}

func (r *round) oneIn(n int) bool { return r.random.IntN(n) == 0 }

func (r *round) newRelease(sick bool) release {
	r.packed++
	next := r.rule
	next.name = fmt.Sprint("v", r.packed)
	if sick {
		next.name = fmt.Sprint("sick", r.packed)
	}
	if r.oneIn(2) {
		next.canary, next.bake = 1, r.between(2*time.Second, 6*time.Second).Round(time.Second)
	}
	next.drain, next.stopsInPre, next.autoRollback = r.oneIn(4), r.oneIn(2), r.oneIn(2)
	return next
}

// keepRolling is the operator's answer to a rollout that has ended, so that the next fault has one to hit.
func (r *round) keepRolling() {
	switch n := r.random.IntN(4); {
	case !r.latest.isOver():
	case r.latest.err != nil && n < 3 && !isSick(r.latest.release):
		r.steerAndFollow("resume")
	case n == 0:
		r.steerAndFollow("rollback")
	default:
		r.latest = r.push(r.newRelease(r.oneIn(5)))
	}
}

// pause ends a random time after some host's next step, or soon if no host takes one.
func (r *round) pause() {
	before := r.ledger.lastStep()
	for start := time.Now(); r.ledger.lastStep() == before && time.Since(start) < 4*time.Second; {
		time.Sleep(20 * time.Millisecond)
	}
	time.Sleep(r.between(0, 2*stepTime))
}

func (r *round) move() {
	switch n := r.random.IntN(20); {
	case n < 4:
		r.inject(r.target(), (*host).partition, "network")
	case n < 5:
		r.inject(r.server, (*host).partition, "network")
	case n < 9:
		r.inject(r.target(), (*host).stall, "")
	case n < 10:
		r.inject(r.target(), (*host).freeze, "")
	case n < 12:
		r.inject(r.target(), (*host).killDeployer, "")
	case n < 14:
		r.inject(r.target(), (*host).crash, "")
	case n < 16:
		r.steerAndFollow("halt")
	case n < 18:
		r.steerAndFollow("resume")
	case n < 19:
		r.steerAndFollow("rollback")
	default:
		r.latest = r.push(r.newRelease(r.oneIn(5)))
	}
}

// target prefers the hosts that matter: the one that took the latest step, and the leader.
func (r *round) target() *host {
	anyHost, holder := r.hosts[r.random.IntN(len(r.hosts))], r.ledger.lastStep().host
	names := []string{holder, holder, r.leader(), anyHost.name}
	return cmp.Or(r.host(names[r.random.IntN(len(names))]), anyHost)
}

// inject starts a fault and ends it later. It does nothing if the host, or what else the fault needs, has one.
func (r *round) inject(h *host, fault func(*host) func(), needs string) {
	duration := r.between(time.Second, 12*time.Second)
	_, hostBusy := r.busy.Load(h.name)
	_, otherBusy := r.busy.Load(needs)
	if hostBusy || otherBusy {
		return
	}
	r.busy.Store(h.name, true)
	if needs != "" {
		r.busy.Store(needs, true)
	}
	end := fault(h)
	r.faults.Go(func() {
		time.Sleep(duration)
		end()
		r.busy.Delete(h.name)
		r.busy.Delete(needs)
	})
}

func (r *round) steerAndFollow(verb string) {
	if waiting, _ := r.steer(verb); waiting != nil {
		r.latest = waiting
	}
}

// finish checks that the last rollout ends, in whatever way, and that a good release then reaches every host.
func (r *round) finish() {
	r.ledger.note("the faults have stopped")
	for _, h := range r.hosts {
		r.await(h.name+" is back", func() bool { return !r.ledger.state(h.name).shown.dead && h.reachesServer() })
	}
	_ = r.awaitVerdict(r.latest)
	r.awaitIdle()
	r.expectSuccess(r.push(r.newRelease(false)))
	r.awaitIdle()
}
