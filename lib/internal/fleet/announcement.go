package fleet

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/internal/fleet/census"
	"github.com/stretcher/stretcher/lib/job"
)

const (
	maxPast = 32
	// lateWindow bounds trust in LTime, which starts again in a rebuilt cluster.
	lateWindow = 5 * time.Minute
	// fillTime is how long st-push is given to note the key or event that it has just sent.
	fillTime = 3 * time.Second
)

// Announcement is one telling of a release to an app's hosts. The same release
// told again is a new one, and what hosts reported of an earlier one does not count.
type Announcement struct {
	Known
	Time        time.Time    `json:"time"`
	ManifestURL string       `json:"manifest_url"` // without secrets
	Rollout     *job.Rollout `json:"rollout,omitempty"`
	Dead        []string     `json:"dead,omitempty"` // nodes that were so at the time
	Filter      Filter       `json:"filter,omitzero"`
	Keyed       bool         `json:"keyed,omitempty"`    // its key was written in the transaction that opened it
	Resume      bool         `json:"resume,omitempty"`   // hosts that have the release are left alone
	Rollback    bool         `json:"rollback,omitempty"` // to an earlier completed release

	Baked   bool   `json:"baked,omitempty"`   // the canaries have proved the release
	Halted  string `json:"halted,omitempty"`  // why
	Stalled bool   `json:"stalled,omitempty"` // it was halted for lack of progress

	Past []Known `json:"past,omitempty"` // the announcements before it, newest first

	opened, modified uint64 // Consul's indexes
}

// Known is what tells an announcement from others.
type Known struct {
	ID      string `json:"id"`
	Release string `json:"release"`
	// Triggers are the key and the event that carry it. One with no ID or LTime is about to be sent.
	Triggers []job.Event `json:"triggers"`
}

// Filter holds the regular expressions by which an event chose its hosts.
type Filter struct {
	Node    string `json:"node,omitempty"`
	Service string `json:"service,omitempty"`
	Tag     string `json:"tag,omitempty"`
}

// Population returns the hosts that an announcement of this app is for.
func (a App) Population(r *job.Rollout) census.Population {
	if r == nil {
		return census.Population{Service: a.Name, ZoneKey: "zone"}
	}
	return census.Population{Service: r.Service, Tag: r.Tag, ZoneKey: r.ZoneKey}
}

func readAnnouncement(pair *api.KVPair) (*Announcement, error) {
	if pair == nil {
		return nil, nil
	}
	an, err := decode[Announcement](pair)
	an.opened, an.modified = pair.CreateIndex, pair.ModifyIndex
	if at := an.keyTrigger(); an.Keyed && at >= 0 && an.Triggers[at].ID == "" {
		an.Triggers[at].ID = strconv.FormatUint(an.opened, 10)
	}
	return &an, err
}

// keyTrigger returns the place of the key among the triggers, or -1.
func (k Known) keyTrigger() int {
	return slices.IndexFunc(k.Triggers, func(t job.Event) bool { return t.Source == job.ConsulKey })
}

// Key is the Consul key that carries it, or "".
func (k Known) Key() string {
	if at := k.keyTrigger(); at >= 0 {
		return k.Triggers[at].Name
	}
	return ""
}

// Announcement returns the current one, or nil.
func (a App) Announcement(ctx context.Context) (*Announcement, error) {
	pair, err := a.get(ctx, a.key(announcementKey))
	if err != nil {
		return nil, err
	}
	return readAnnouncement(pair)
}

// Open makes next the current announcement, whatever was before.
func (a App) Open(ctx context.Context, next *Announcement) error {
	return a.open(ctx, next)
}

// OpenWithKey is Open and WriteKey in one transaction. So of two that race, the one whose
// URL stays in the key is the current one, and a write that is refused disturbs no rollout.
func (a App) OpenWithKey(ctx context.Context, next *Announcement, key, url string) error {
	next.Keyed = true
	return a.open(ctx, next, keyWrite(key, url))
}

// WriteKey puts a manifest's URL in the key that hosts watch.
func (a App) WriteKey(ctx context.Context, key, url string) error {
	return a.transact(ctx, "write the key "+key, keyWrite(key, url))
}

// keyWrite sets new flags, since writing the same value again would wake no watch.
func keyWrite(key, url string) *api.KVTxnOp {
	var flags [4]byte
	_, _ = rand.Read(flags[:]) // never fails
	return &api.KVTxnOp{Verb: api.KVSet, Key: key, Value: []byte(url), Flags: uint64(binary.BigEndian.Uint32(flags[:])) + 1}
}

func (a App) open(ctx context.Context, next *Announcement, also ...*api.KVTxnOp) error {
	for {
		current, err := a.Announcement(ctx)
		if err == nil {
			err = a.replace(ctx, current, next, also...)
		}
		if !errors.Is(err, errRace) {
			return err
		}
	}
}

func (a App) replace(ctx context.Context, current, next *Announcement, also ...*api.KVTxnOp) error {
	next.ID, next.Time, next.ManifestURL = newID(), time.Now().UTC(), redact.URL(next.ManifestURL)
	next.Dead, next.Past = nil, nil
	err := Call(ctx, "list the dead nodes", func(q *api.QueryOptions, _ *api.WriteOptions) error {
		q.Filter = `CheckID == "serfHealth"`
		checks, _, err := a.Consul.Health().State(api.HealthCritical, q)
		for _, c := range checks {
			next.Dead = append(next.Dead, c.Node)
		}
		return err
	})
	if err != nil {
		return err
	}
	// The key is made anew, so that its CreateIndex says when this announcement was opened.
	key := a.key(announcementKey)
	first := &api.KVTxnOp{Verb: api.KVCheckNotExists, Key: key}
	if current != nil {
		next.Past = append([]Known{current.Known}, current.Past[:min(len(current.Past), maxPast-1)]...)
		first = &api.KVTxnOp{Verb: api.KVDeleteCAS, Key: key, Index: current.modified}
	}
	return a.transact(ctx, "announce", append([]*api.KVTxnOp{first, {Verb: api.KVSet, Key: key, Value: encode(*next)}}, also...)...)
}

func newID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // never fails
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// Update changes the announcement with this ID, unless a newer one has taken its place.
func (a App) Update(ctx context.Context, id string, change func(*Announcement)) error {
	for {
		an, err := a.Announcement(ctx)
		if err != nil || an == nil || an.ID != id {
			return err
		}
		change(an)
		if err := a.save(ctx, an); !errors.Is(err, errRace) {
			return err
		}
	}
}

func (a App) save(ctx context.Context, an *Announcement) error {
	return a.transact(ctx, "update the announcement", &api.KVTxnOp{Verb: api.KVCAS, Key: a.key(announcementKey), Index: an.modified, Value: encode(*an)})
}

// Halt stops a rollout. The first reason stays.
func (a App) Halt(ctx context.Context, id, reason string, stalled bool) error {
	return a.Update(ctx, id, func(an *Announcement) {
		if an.Halted == "" {
			an.Halted, an.Stalled = reason, stalled
		}
	})
}

// Withdraw takes back an announcement that could not be sent, and restores the one before it.
func (a App) Withdraw(ctx context.Context, id string, before *Announcement) error {
	if before != nil {
		return a.Update(ctx, id, func(an *Announcement) {
			before.modified = an.modified
			*an = *before
		})
	}
	an, err := a.Announcement(ctx)
	if err != nil || an == nil || an.ID != id {
		return err
	}
	return a.transact(ctx, "withdraw the announcement", &api.KVTxnOp{Verb: api.KVDeleteCAS, Key: a.key(announcementKey), Index: an.modified})
}

func identified(e job.Event) bool { return e.ID != "" || e.LTime != 0 }

func (k Known) carriedBy(e job.Event, release string) bool {
	return identified(e) && slices.ContainsFunc(k.Triggers, func(t job.Event) bool {
		return t.Source == e.Source && t.Name == e.Name && t.ID == e.ID && (e.ID != "" || t.LTime == e.LTime && k.Release == release)
	})
}

// Sent notes the ID of a trigger that was expected, and reports whether it was.
func (k *Known) Sent(e job.Event) bool {
	at := slices.IndexFunc(k.Triggers, func(t job.Event) bool { return !identified(t) && t.Source == e.Source && t.Name == e.Name })
	if at >= 0 {
		k.Triggers[at] = e
	}
	return at >= 0
}

// overtakes reports whether the announcement is known to be newer than a trigger that it does not list.
func (an *Announcement) overtakes(e job.Event) bool {
	if e.Source != job.ConsulKey {
		return time.Since(an.Time) < lateWindow && slices.ContainsFunc(an.Triggers, func(t job.Event) bool {
			return t.Source == e.Source && t.Name == e.Name && e.LTime != 0 && e.LTime < t.LTime
		})
	}
	since := an.opened
	for _, t := range an.Triggers {
		if t.Source == job.ConsulKey && t.ID != "" {
			since, _ = strconv.ParseUint(t.ID, 10, 64)
		}
	}
	index, _ := strconv.ParseUint(e.ID, 10, 64)
	return index < since
}

func triggerOf(rec *job.Record) job.Event {
	if rec.Event != nil && identified(*rec.Event) {
		return *rec.Event
	}
	return job.Event{Source: job.Stdin}
}

// Concerns reports whether a job is of this announcement's release, and is not a newer telling of it.
func (an *Announcement) Concerns(rec *job.Record) bool {
	_, known := an.find(triggerOf(rec), rec.Release)
	return known && an.Release == rec.Release
}

// Join finds the announcement that a job belongs to, and opens it if this host is
// the first to hear of it. It returns the current announcement, and the ID of the
// job's own. The two differ if the job has been superseded.
func (a App) Join(ctx context.Context, rec *job.Record) (current *Announcement, id string, err error) {
	e := triggerOf(rec)
	for start := time.Now(); ; {
		if current, err = a.Announcement(ctx); err != nil {
			return nil, "", err
		}
		if current != nil {
			if id, found := current.find(e, rec.Release); found {
				return current, id, nil
			}
		}
		switch expected := current != nil && identified(e) && current.Sent(e); {
		case expected && time.Since(start) < fillTime:
			if err := pause.For(ctx, 50*time.Millisecond); err != nil {
				return nil, "", err
			}
			continue
		case current != nil && current.Release == rec.Release && (expected || current.adopt(e)):
			err = a.save(ctx, current)
		case current != nil && !expected && identified(e) && current.overtakes(e):
			return current, "", nil
		default:
			next := &Announcement{Known: Known{Release: rec.Release, Triggers: []job.Event{e}}, ManifestURL: rec.ManifestURL, Rollout: rec.Manifest.Rollout}
			err = a.replace(ctx, current, next)
		}
		if err != nil && !errors.Is(err, errRace) {
			return nil, "", err
		}
	}
}

// find takes a bare URL, which has no identity, for the current announcement if it leads to that release.
func (an *Announcement) find(e job.Event, release string) (id string, found bool) {
	if an.carriedBy(e, release) || !identified(e) && an.Release == release {
		return an.ID, true
	}
	for _, past := range an.Past {
		if past.carriedBy(e, release) {
			return past.ID, true
		}
	}
	return "", false
}

// adopt gives a trigger to an announcement that a bare URL has just opened, as when a
// host that boots reads the key a moment before the watches fire.
func (an *Announcement) adopt(e job.Event) bool {
	if len(an.Triggers) != 1 || an.Triggers[0].Source != job.Stdin || an.Halted != "" || time.Since(an.Time) > time.Minute {
		return false
	}
	an.Triggers[0] = e
	return true
}

// Outdated returns the announcement's key, if that has been written since and no host has reported it yet.
func (a App) Outdated(ctx context.Context, an *Announcement) (key string, err error) {
	for _, t := range an.Triggers {
		if t.Source != job.ConsulKey || t.ID == "" {
			continue
		}
		pair, err := a.get(ctx, t.Name)
		if err != nil {
			return "", err
		}
		if pair != nil && len(pair.Value) > 0 && strconv.FormatUint(pair.ModifyIndex, 10) != t.ID {
			return t.Name, nil
		}
	}
	return "", nil
}
