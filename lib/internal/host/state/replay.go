package state

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/job"
)

const (
	// maxEvents is twice what a Consul agent buffers, and so can replay.
	maxEvents = 512
	// lateWindow bounds trust in LTime, which starts again in a rebuilt cluster.
	lateWindow = 5 * time.Minute
)

// memory is the events that a host has handled, oldest first.
type memory struct {
	Version int       `json:"version"`
	Events  []Handled `json:"events"`
}

// Handled is an event that reached an outcome after its pre hooks began.
type Handled struct {
	job.Event
	Payload string     `json:"payload"` // a digest: the URL may hold a secret
	Time    time.Time  `json:"time"`
	Status  job.Status `json:"status"`
	Release string     `json:"release,omitempty"`
	App     string     `json:"app,omitempty"`
	Scope   string     `json:"scope,omitempty"`
	Dest    string     `json:"dest,omitempty"` // only if it existed at the outcome
}

func payload(rec *job.Record) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(rec.ManifestURL)))
}

// memorable reports whether the event can be told again, or ordered.
func memorable(e *job.Event) bool { return e != nil && (e.ID != "" || e.LTime != 0) }

func (h Handled) sameName(e *job.Event) bool { return h.Source == e.Source && h.Name == e.Name }

func (h Handled) repeatedBy(rec *job.Record) bool {
	e := rec.Event
	return e.ID != "" && h.ID == e.ID && h.sameName(e) && (e.Source != job.ConsulKey || h.Payload == payload(rec))
}

// subjectOf says what a job is about. dest is resolved, which may have lost it the name "releases".
func subjectOf(rec *job.Record, dest string) (app, scope string) {
	if dest != "" {
		scope = Scope(dest)
	}
	if m := rec.Manifest; m != nil {
		if app = m.App; dest != "" && Scope(m.Dest) != m.Dest {
			scope = filepath.Dir(dest)
		}
	}
	return app, scope
}

// concerns lets two apps share a releases directory, where both manifests name theirs.
func (h Handled) concerns(app, scope string) bool {
	if h.App != "" && app != "" {
		return h.App == app
	}
	return h.Scope != "" && h.Scope == scope
}

func (s Store) memoryPath() string { return filepath.Join(s.Dir, "events.json") }

// Recall looks for a reason to skip a job for dest: the same event handled
// before, or else a newer one for the same thing. Both may be nil.
func (s Store) Recall(rec *job.Record, dest string, now time.Time) (same, newer *Handled, err error) {
	if !memorable(rec.Event) {
		return nil, nil, nil
	}
	m, err := read[memory](s, s.memoryPath())
	for _, h := range m.Events {
		if h.repeatedBy(rec) && (h.Dest == "" || !gone(h.Dest)) {
			return &h, nil, nil
		}
		if e := rec.Event; e.LTime != 0 && e.LTime < h.LTime && h.sameName(e) &&
			now.Sub(h.Time).Abs() < lateWindow && h.concerns(subjectOf(rec, dest)) {
			newer = &h
		}
	}
	return nil, newer, err
}

// Remember notes the outcome of a job for dest.
func (s Store) Remember(rec *job.Record, dest string, now time.Time) error {
	if !memorable(rec.Event) {
		return nil
	}
	lock, err := acquire(context.Background(), filepath.Join(s.Dir, "events.lock"), time.Minute, func() {})
	if err != nil {
		return fmt.Errorf("lock the replay memory: %w", err)
	}
	defer func() { _ = lock.file.Close() }() // it holds no claim, so the file stays
	m, err := read[memory](s, s.memoryPath())
	if err != nil {
		return err
	}

	handled := Handled{Event: *rec.Event, Payload: payload(rec), Time: now.UTC(), Status: rec.Status, Release: rec.Release}
	if handled.App, handled.Scope = subjectOf(rec, dest); dest != "" && !gone(dest) {
		handled.Dest = dest
	}
	// A key has one value, which it may keep for years: only a later value displaces it.
	m.Events = slices.DeleteFunc(m.Events, func(h Handled) bool {
		return h.repeatedBy(rec) || h.Source == job.ConsulKey && h.sameName(rec.Event)
	})
	m.Version, m.Events = version, append(m.Events, handled)
	if len(m.Events) > maxEvents {
		oldest := max(slices.IndexFunc(m.Events[:maxEvents], func(h Handled) bool { return h.Source != job.ConsulKey }), 0)
		m.Events = slices.Delete(m.Events, oldest, oldest+1)
	}
	return write(s, s.memoryPath(), m)
}
