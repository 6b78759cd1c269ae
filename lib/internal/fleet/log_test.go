package fleet

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func story(l Log) string {
	var lines []string
	for _, e := range l.Entries {
		lines = append(lines, strings.Join(strings.Fields(
			fmt.Sprint(e.By, " ", e.Action, " ", e.Announcement, " ", e.Outcome, " ", e.OutcomeReason)), " "))
	}
	return strings.Join(lines, ", ")
}

func TestLogFollowsAnnouncements(t *testing.T) {
	pushed := func(id string, outcome Verdict, why string) LogEntry {
		return LogEntry{By: "ana", Action: Push, Announcement: id, Outcome: outcome, OutcomeReason: why}
	}
	for name, c := range map[string]struct {
		log  Log
		past []Identity
		want string
	}{
		"one that no one logged takes its place between the others": {
			Log{Entries: []LogEntry{pushed("a", Running, ""), pushed("c", "", "")}},
			[]Identity{{ID: "b", Rollback: true, Ended: Halted, Doubt: "it was halted"}, {ID: "a", Ended: Complete}},
			"ana push a complete, rollback b halted it was halted, ana push c",
		},
		"the reason for a halt outlasts its announcement": {
			Log{Entries: []LogEntry{pushed("b", Halted, "a1 failed")}},
			[]Identity{{ID: "b", Ended: Halted, Doubt: "it was halted"}},
			"ana push b halted a1 failed, push c",
		},
		"after 1.0.0, only an outcome that was final is known": {
			Log{Entries: []LogEntry{pushed("a", Complete, ""), pushed("b", Paused, "staged")}},
			[]Identity{{ID: "b"}, {ID: "a"}},
			"ana push a complete, ana push b, push c",
		},
		"entries that were dropped do not come back": {
			Log{Entries: []LogEntry{pushed("b", "", ""), pushed("c", "", "")}, Trimmed: true},
			[]Identity{{ID: "b", Ended: Complete}, {ID: "a", Ended: Complete}},
			"ana push b complete, ana push c",
		},
	} {
		an := &Announcement{Identity: Identity{ID: "c"}, Time: time.Now(), Past: c.past}
		for range 2 { // a second time changes nothing
			c.log.FollowPast(an)
			if story(c.log) != c.want {
				t.Errorf("%s: got %q, want %q", name, story(c.log), c.want)
			}
		}
	}
}

func TestLogEntryReplacesTheOneThatARacingWriterMade(t *testing.T) {
	var log Log
	log.FollowPast(&Announcement{Identity: Identity{ID: "b"}, Past: []Identity{{ID: "a", Ended: Running}}})
	log.Add(LogEntry{By: "ana", Action: Push, Announcement: "a"})
	log.Add(LogEntry{By: "bo", Action: Halt, Announcement: "b"})
	if want := "ana push a superseded, push b, bo halt b"; story(log) != want {
		t.Errorf("got %q, want %q", story(log), want)
	}
}
