package main

import (
	"errors"
	"slices"
	"time"
)

const (
	// shortTTL lets the session of a stopped host end soon.
	shortTTL = 3 * time.Second
	// longTTL keeps a partitioned host's session alive after Consul has marked the host dead.
	longTTL = 40 * time.Second
	// temptation is how long a host that is back gets to misuse a stale slot, before room is made for it.
	temptation = 6 * time.Second
)

func directed() map[string]scenario {
	return map[string]scenario{
		"partition-during-bake":   partitionDuringBake,
		"partition-beside-holder": partitionBesideHolder,
		"resume-beside-canary":    resumeBesideCanary,
		"stalled-holder":          stalledHolder,
	}
}

// partitionDuringBake has a waiter die and return while the canary bakes. It must wait for the bake.
func partitionDuringBake(w *world) {
	w.boot(longTTL, 2)
	starting := w.holds.catch(stepStart, 1)
	v1 := release{name: "v1", maxUnavailable: 2, canary: 1, bake: 30 * time.Second}
	waiting := w.push(v1)
	canary := w.awaitCaught(starting)[0]
	w.awaitWaiters(5)
	starting.release()
	w.await("the canary is done", func() bool { return !canary.isDeploying() })

	w.partitionUntilDead(w.pickWaiter(func(h *host) bool { return h != canary }))
	if time.Since(w.ledger.state(canary.name).runningSince) > v1.bake {
		w.must(errors.New("nothing was tested: the bake was over before the host returned"))
	}
	w.expectSuccess(waiting)
}

// partitionBesideHolder has a waiter die and return while the other host of its zone is down. It must stay up.
func partitionBesideHolder(w *world) {
	w.boot(longTTL, 2)
	starting := w.holds.catch(stepStart, 2)
	waiting := w.push(release{name: "v1", maxUnavailable: 2})
	holders := w.awaitCaught(starting)
	w.awaitWaiters(4)

	w.partitionUntilDead(w.pickWaiter(func(h *host) bool {
		sameZone := func(holder *host) bool { return zoneOf(holder.name) == zoneOf(h.name) }
		return !slices.Contains(holders, h) && slices.ContainsFunc(holders, sameZone)
	}))
	time.Sleep(temptation)
	starting.release()
	w.expectSuccess(waiting)
}

// stalledHolder stops a holder in its pre hook, until the rollout has halted and been resumed, and
// another host is down. When the first one continues, it must not restart its app beside that one.
func stalledHolder(w *world) {
	w.boot(shortTTL, 1)
	preparing := w.holds.catch(stepPrepare, 1)
	waiting := w.push(release{name: "v1", maxUnavailable: 1})
	holder := w.awaitCaught(preparing)[0]
	w.awaitWaiters(5)
	wake := holder.stall()
	preparing.release()
	if w.awaitVerdict(waiting) == nil {
		w.must(errors.New("the rollout did not halt"))
	}

	starting := w.holds.catch(stepStart, 1)
	resumed, err := w.steer("resume")
	w.must(err)
	w.awaitCaught(starting)
	wake()
	time.Sleep(temptation)
	starting.release()
	w.expectSuccess(resumed)
}

// resumeBesideCanary halts and resumes a rollout while its canary is restarting. No second host may join it.
func resumeBesideCanary(w *world) {
	w.boot(longTTL, 2)
	starting := w.holds.catch(stepStart, 1)
	w.push(release{name: "v1", maxUnavailable: 2, canary: 1, bake: 3 * time.Second})
	w.awaitCaught(starting)
	_, err := w.steer("halt")
	w.must(err)
	resumed, err := w.steer("resume")
	w.must(err)
	w.awaitWaiters(5)
	time.Sleep(temptation)
	starting.release()
	w.expectSuccess(resumed)
}

// pickWaiter returns a host that fits and is not the leader, which must stay to grant slots.
func (w *world) pickWaiter(fits func(*host) bool) *host {
	var leader string
	w.await("there is a leader", func() bool {
		leader = w.leader()
		return leader != ""
	})
	return w.hosts[slices.IndexFunc(w.hosts, func(h *host) bool { return h.name != leader && fits(h) })]
}

// partitionUntilDead returns once the host has been dead for the leader to see, and is back.
func (w *world) partitionUntilDead(h *host) {
	heal := h.partition()
	w.await("Consul shows "+h.name+" as dead", func() bool {
		s := w.ledger.state(h.name)
		return s.shown.dead && time.Since(s.deadSince) > lag
	})
	heal()
	w.await(h.name+" is back", func() bool { return !w.ledger.state(h.name).shown.dead && h.reachesServer() })
}
