package main

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

// ledger records what really happens on the hosts, and checks the invariants at each entry.
type ledger struct {
	trace  io.Writer
	now    func() time.Time
	broken func(error) // called for each broken invariant
	opened time.Time

	mu            sync.Mutex
	names         []string
	hosts         map[string]*hostState
	releases      map[string]release
	proven        map[string]bool // by release: a host has run it for its whole bake
	announcements []announcement
	latestStep    step
}

// step is a hook's call.
type step struct {
	host string
	time time.Time
}

type announcement struct {
	release string
	time    time.Time
	resumed bool
}

// damage is what a fault does to a host's app.
type damage int

const (
	harmless damage = iota
	cut             // it runs, but no traffic reaches it
	powerOff
)

// shown is a host's health in Consul.
type shown struct{ dead, failing bool }

type hostState struct {
	running      string // the release that the app runs; empty if it is stopped
	runningSince time.Time
	takenDown    bool // a hook stopped the working app, and it has not worked since

	turn        string // the release of its latest turn
	turnBegan   time.Time
	damage      damage
	faulty      bool
	lastFaultAt time.Time // when a fault last began or ended

	shown                 shown
	shownDownSince        time.Time
	lastDead, lastFailing time.Time // when Consul last showed it so
	deadSince             time.Time // the start of the latest time that it was shown dead
}

func isSick(release string) bool { return strings.HasPrefix(release, "sick") }

func (h hostState) appWorks() bool { return h.running != "" && !isSick(h.running) }
func (h hostState) serves() bool   { return h.appWorks() && h.damage == harmless }

func newLedger(names []string, trace io.Writer, now func() time.Time, broken func(error)) *ledger {
	l := &ledger{
		trace: trace, now: now, broken: broken, opened: now(), names: names,
		hosts: map[string]*hostState{}, releases: map[string]release{}, proven: map[string]bool{},
	}
	for _, name := range names {
		l.hosts[name] = new(hostState)
	}
	return l
}

func (l *ledger) note(format string, args ...any) {
	_, _ = fmt.Fprintf(l.trace, "%7.2f  %s\n", l.now().Sub(l.opened).Seconds(), fmt.Sprintf(format, args...))
}

func (l *ledger) lock() (unlock func()) {
	l.mu.Lock()
	for _, h := range l.hosts {
		if h.appWorks() && l.now().Sub(h.runningSince) >= l.releases[h.running].bake {
			l.proven[h.running] = true
		}
	}
	return l.mu.Unlock
}

func (l *ledger) state(host string) hostState {
	defer l.lock()()
	return *l.hosts[host]
}

func (l *ledger) lastStep() step {
	defer l.lock()()
	return l.latestStep
}

// allSettled reports whether Consul has shown every host as healthy for long enough that no excuse applies.
func (l *ledger) allSettled() bool {
	defer l.lock()()
	for _, h := range l.hosts {
		if l.now().Sub(h.lastFailing) < lag || l.now().Sub(h.lastDead) < lag {
			return false
		}
	}
	return true
}

func (l *ledger) define(r release) {
	defer l.lock()()
	l.releases[r.name] = r
	l.note("operator: pack %s", r)
}

// announce returns the announcement's number. started is when the operator's command began.
func (l *ledger) announce(verb, release string, started time.Time) int {
	defer l.lock()()
	l.announcements = append(l.announcements, announcement{release, started, verb == "resume"})
	l.note("operator: %s announces %s as #%d", verb, release, len(l.announcements)-1)
	return len(l.announcements) - 1
}

func (l *ledger) beginTurn(host, release string) {
	defer l.lock()()
	h := l.hosts[host]
	h.turn, h.turnBegan, l.latestStep = release, l.now(), step{host, l.now()}
	l.note("%s begins its turn on %s", host, release)
	l.checkCanaries(host)
}

func (l *ledger) stop(host string) {
	defer l.lock()()
	h := l.hosts[host]
	if h.running == "" {
		return
	}
	l.latestStep = step{host, l.now()}
	l.note("%s stops its app", host)
	// A host that Consul has only just shown failing may be taken for down, and then needs no room.
	if h.appWorks() && h.turnBegan.Sub(h.lastFailing) > lag {
		h.takenDown = true
		if h.serves() {
			l.checkLimits(host)
		}
	}
	h.running = ""
}

func (l *ledger) start(host, release string) {
	defer l.lock()()
	h := l.hosts[host]
	if h.damage == powerOff { // a hook has outlived its host
		return
	}
	h.running, h.runningSince = release, l.now()
	h.takenDown = h.takenDown && !h.appWorks()
	l.note("%s starts its app on %s", host, release)
}

func (l *ledger) fault(host, what string, d damage) {
	defer l.lock()()
	l.note("FAULT %s %s", host, what)
	h := l.hosts[host]
	if h == nil { // the server
		return
	}
	h.damage, h.faulty, h.lastFaultAt = d, true, l.now()
	if d == powerOff {
		h.running, h.takenDown = "", false
	}
}

func (l *ledger) recovery(host, what string) {
	defer l.lock()()
	l.note("%s %s", host, what)
	if h := l.hosts[host]; h != nil {
		h.damage, h.faulty, h.lastFaultAt = harmless, false, l.now()
	}
}

func (l *ledger) consulShows(host string, s shown) {
	defer l.lock()()
	h, now := l.hosts[host], l.now()
	if s != h.shown {
		l.note("consul shows %s as %s", host, s)
	}
	if h.shown == (shown{}) {
		h.shownDownSince = now
	}
	if s.dead && !h.shown.dead {
		h.deadSince = now
	}
	if s.dead {
		h.lastDead = now
	}
	if s.failing {
		h.lastFailing = now
	}
	h.shown = s
}

func (s shown) String() string {
	switch {
	case s.dead:
		return "dead"
	case s.failing:
		return "failing"
	default:
		return "healthy"
	}
}
