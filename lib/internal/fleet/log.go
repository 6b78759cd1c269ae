package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/job"
)

// Action is what someone has done to an app.
type Action string

// The actions. The first four make an announcement.
const (
	Push     Action = "push"
	Resume   Action = "resume"
	Rollback Action = "rollback"
	Restart  Action = "restart"
	Approve  Action = "approve"
	Halt     Action = "halt"
	Freeze   Action = "freeze"
	Thaw     Action = "thaw"
	Hold     Action = "hold"
	Unhold   Action = "unhold"
	Forget   Action = "forget"
)

// Log says who did what to an app.
type Log struct {
	Entries []LogEntry `json:"entries"`           // oldest first
	Trimmed bool       `json:"trimmed,omitempty"` // older entries have been dropped

	Version uint64 `json:"-"`
}

// LogEntry is one action. Time and By may be unknown for an announcement whose maker did not write the log.
type LogEntry struct {
	Time         time.Time  `json:"time,omitzero"`
	By           string     `json:"by,omitempty"`
	Action       Action     `json:"action"`
	Release      string     `json:"release,omitempty"`
	Announcement string     `json:"announcement,omitempty"`
	Host         string     `json:"host,omitempty"`
	Paused       bool       `json:"paused,omitempty"` // it was announced paused
	Until        time.Time  `json:"until,omitzero"`
	Detail       string     `json:"detail,omitempty"` // such as the wave that was approved
	Reason       string     `json:"reason,omitempty"` // as the person gave it
	Labels       job.Labels `json:"labels,omitempty"` // of the release that it announced

	// Outcome is what has become of the announcement that the action made, and OutcomeReason says why.
	Outcome       Verdict `json:"outcome,omitempty"`
	OutcomeReason string  `json:"outcome_reason,omitempty"`
}

func (e LogEntry) announces() bool {
	return e.Action == Push || e.Action == Resume || e.Action == Rollback || e.Action == Restart
}

// find returns the index of the entry that made an announcement, or -1.
func (l *Log) find(id string) int {
	return slices.IndexFunc(l.Entries, func(e LogEntry) bool { return e.announces() && e.Announcement == id })
}

// Add appends an entry. If another writer has seen its announcement first, it takes the place of that one's entry.
func (l *Log) Add(e LogEntry) {
	if at := l.find(e.Announcement); at >= 0 && e.announces() {
		e.Outcome, e.OutcomeReason = l.Entries[at].Outcome, l.Entries[at].OutcomeReason
		l.Entries[at] = e
		return
	}
	l.Entries = append(l.Entries, e)
}

// Follow notes what has become of the view's announcements, and adds those that no one has logged,
// as after a bare consul kv put.
func (l *Log) Follow(v *View) {
	an := v.Announcement
	if an == nil {
		return
	}
	l.FollowPast(an)
	if at := l.find(an.ID); at >= 0 {
		o := v.Outcome("")
		l.Entries[at].Outcome, l.Entries[at].OutcomeReason = o.Verdict, o.Reason
	}
	for i, e := range l.Entries {
		if e.announces() && e.Labels == nil {
			l.Entries[i].Labels = v.LabelsOf(e.Release)
		}
	}
}

// FollowPast is Follow without the outcome of the current announcement.
func (l *Log) FollowPast(an *Announcement) {
	at := l.find(an.ID)
	if at < 0 {
		at = len(l.Entries)
		for at > 0 && l.Entries[at-1].Time.After(an.Time) {
			at--
		}
		entry := entryFor(an.Identity)
		entry.Time, entry.By = an.Time, an.By
		if an.Resume && entry.Action == Push {
			entry.Action = Resume
		}
		if !l.insert(at, entry) {
			return
		}
	}
	for i, past := range an.Past {
		known := l.find(past.ID)
		switch {
		case known >= 0:
			at = known
		case l.Trimmed && !slices.ContainsFunc(an.Past[i:], func(p Identity) bool { return l.find(p.ID) >= 0 }):
			return // these may have been dropped
		default:
			l.insert(at, entryFor(past))
		}
		l.Entries[at].end(past)
	}
}

// insert adds an entry, unless its place is among those that have been dropped.
func (l *Log) insert(at int, e LogEntry) bool {
	fits := at > 0 || !l.Trimmed || e.Time.IsZero()
	if fits {
		l.Entries = slices.Insert(l.Entries, at, e)
	}
	return fits
}

func entryFor(i Identity) LogEntry {
	entry := LogEntry{Action: Push, Release: i.Release, Announcement: i.ID}
	if i.Restart {
		entry.Action = Restart
	} else if i.Rollback {
		entry.Action = Rollback
	}
	return entry
}

// end sets the outcome of an announcement that has been replaced. 1.0.0 does not
// write Ended, so after it only an outcome that the entry had already is known.
func (e *LogEntry) end(past Identity) {
	verdict := cmp.Or(past.Ended, e.Outcome)
	switch unfinished := verdict == Running || verdict == Paused; {
	case unfinished && past.Ended == "":
		verdict = ""
	case unfinished:
		verdict = Superseded
	}
	if verdict != e.Outcome {
		e.Outcome, e.OutcomeReason = verdict, past.Doubt
	}
	if verdict == Complete || verdict == "" {
		e.OutcomeReason = ""
	}
}
