package main

import (
	"fmt"
	"slices"
	"time"
)

// lag is how far behind Consul the fleet may be: the time from reading Consul to running a hook, or to exiting.
const lag = 2 * time.Second

func (l *ledger) violation(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	l.note("VIOLATION %v", err)
	l.broken(err)
}

// knownDown reports whether a host is down, and the fleet either did that or could know it at this time.
func (h hostState) knownDown(at time.Time) bool {
	return h.takenDown || !h.serves() && h.shown != (shown{}) && at.Sub(h.shownDownSince) > lag
}

// checkLimits judges a host that stops its app while it is serving.
func (l *ledger) checkLimits(host string) {
	h := l.hosts[host]
	limit := l.releases[h.turn].maxUnavailable
	var down []string
	leftInZone := 0
	for _, name := range l.names {
		switch {
		case name == host || l.hosts[name].knownDown(h.turnBegan):
			down = append(down, name)
		case zoneOf(name) == zoneOf(host):
			leftInZone++
		}
	}
	if leftInZone == 0 {
		l.violation("zone under its minimum: %s stopped the last app of zone %s", host, zoneOf(host))
	}
	if len(down) > limit {
		l.violation("too many hosts down: %s made it %v, and max_unavailable is %d", host, down, limit)
	}
}

// checkCanaries judges a host that begins a turn. A canary that has met a fault may be replaced.
func (l *ledger) checkCanaries(host string) {
	r := l.releases[l.hosts[host].turn]
	if r.canary == 0 || l.proven[r.name] {
		return
	}
	var since time.Time
	for _, a := range l.announcements {
		if a.release == r.name && !a.resumed {
			since = a.time
		}
	}
	var canaries []string
	for _, name := range l.names {
		h := l.hosts[name]
		troubled := h.faulty || h.lastFaultAt.After(h.turnBegan) || h.lastDead.After(h.turnBegan)
		failed := isSick(r.name) && h.runningSince.After(h.turnBegan)
		if name != host && h.turn == r.name && h.turnBegan.After(since) && !troubled && !failed {
			canaries = append(canaries, name)
		}
	}
	if len(canaries) >= r.canary {
		l.violation("canary bypassed: %s took %s before %v had baked it for %s", host, r.name, canaries, r.bake)
	}
}

// claim judges an exit 0 of st-status --wait for the announcement with this number.
func (l *ledger) claim(number int, inDest func(host string) string) {
	defer l.lock()()
	a, now := l.announcements[number], l.now()
	l.note("wait for #%d: success", number)
	for _, name := range l.names {
		h := l.hosts[name]
		notAwaited := h.deadSince.Before(a.time.Add(lag)) && now.Sub(h.lastDead) < lag
		overtaken := now.Sub(h.turnBegan) < lag && slices.ContainsFunc(l.announcements[number+1:],
			func(later announcement) bool { return later.time.Before(h.turnBegan) })
		// Consul needs a while to see that a host has crashed.
		unnoticed := h.damage == powerOff && !h.knownDown(now)
		switch files := inDest(name); {
		case notAwaited || overtaken:
		case files != a.release:
			l.violation("false success: %s was claimed, but the dest of %s holds %q", a.release, name, files)
		case !unnoticed && (h.running != a.release || !h.appWorks()):
			l.violation("false success: %s was claimed, but the app of %s runs %q", a.release, name, h.running)
		}
	}
}
