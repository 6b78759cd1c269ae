package main

import (
	"io"
	"strings"
	"testing"
	"time"
)

// story is a ledger on a fake clock, whose four hosts have long been running v0.
type story struct {
	*ledger
	clock      time.Time
	violations []string
}

func newStory(r release) *story {
	s := &story{clock: time.Unix(1e9, 0)}
	s.ledger = newLedger([]string{"a1", "a2", "b1", "b2"}, io.Discard, func() time.Time { return s.clock },
		func(err error) { s.violations = append(s.violations, strings.Split(err.Error(), ":")[0]) })
	for _, host := range s.names {
		s.start(host, "v0")
	}
	s.define(r)
	s.announce("push", r.name, s.clock)
	s.pass(time.Minute)
	return s
}

func (s *story) pass(d time.Duration) { s.clock = s.clock.Add(d) }

func (s *story) takeDown(host string) {
	s.beginTurn(host, "v1")
	s.stop(host)
}

func (s *story) deploy(hosts ...string) {
	for _, host := range hosts {
		s.takeDown(host)
		s.start(host, "v1")
	}
}

func (s *story) partition(host string, seenFor time.Duration) {
	s.fault(host, "is partitioned", cut)
	s.consulShows(host, shown{dead: true})
	s.pass(seenFor)
	s.consulShows(host, shown{dead: true})
}

func (s *story) claimByApps() { s.claim(0, func(host string) string { return s.hosts[host].running }) }

func TestInvariants(t *testing.T) {
	one, two := release{name: "v1", maxUnavailable: 1}, release{name: "v1", maxUnavailable: 2}
	baked := release{name: "v1", maxUnavailable: 2, canary: 1, bake: time.Minute}
	for _, c := range []struct {
		name string
		rule release
		tell func(*story)
		want string
	}{
		{"hosts take turns", one, func(s *story) { s.deploy(s.names...); s.claimByApps() }, ""},
		{"two at once", one, func(s *story) { s.takeDown("a1"); s.takeDown("b1") }, "too many hosts down"},
		{"both of a zone", two, func(s *story) { s.takeDown("a1"); s.takeDown("a2") }, "zone under its minimum"},
		{"beside a host long dead", two, func(s *story) { s.partition("a1", 2*lag); s.deploy("a2") },
			"zone under its minimum"},
		{"beside a host only just dead", two, func(s *story) { s.partition("a1", lag/2); s.deploy("a2") }, ""},
		{"during the bake", baked, func(s *story) { s.deploy("a1"); s.pass(time.Second); s.deploy("b1") },
			"canary bypassed"},
		{"after the bake", baked, func(s *story) { s.deploy("a1"); s.pass(time.Minute); s.deploy("b1") }, ""},
		{"a dead canary is replaced", baked, func(s *story) { s.deploy("a1"); s.partition("a1", lag); s.deploy("b1") },
			""},
		{"success without one host", one, func(s *story) { s.deploy("a1", "a2", "b1"); s.claimByApps() },
			"false success"},
		{"success without a host that died later", one, func(s *story) {
			s.deploy("a1", "a2", "b1")
			s.partition("b2", 2*lag)
			s.claimByApps()
		}, "false success"},
		{"success with an app stopped", one, func(s *story) {
			s.deploy(s.names...)
			s.stop("a1")
			s.claim(0, func(string) string { return "v1" })
		}, "false success"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newStory(c.rule)
			c.tell(s)
			if got := strings.Join(s.violations, ", "); got != c.want {
				t.Errorf("violations: %q, want %q", got, c.want)
			}
		})
	}
}
