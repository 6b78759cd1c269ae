package fleet

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"
)

// OnceState is how far the run of a once hook has come.
type OnceState string

// The states of a run.
const (
	OnceOpen    OnceState = "open" // a host may run it: it never started, or a person has asked for a retry
	OnceRunning OnceState = "running"
	OnceDone    OnceState = "done"
	OnceFailed  OnceState = "failed"
	OnceUnknown OnceState = "unknown" // its runner's lease ended before it had recorded a result
)

// OnceID names a once hook of a release. A template may give each host another
// command or name, so the hook is known by its place among the release's once hooks.
type OnceID struct {
	Release string `json:"release"`
	Number  int    `json:"number"` // from 1
}

// OnceRun is the one run of a once hook.
type OnceRun struct {
	OnceID
	Of int `json:"of"` // how many once hooks the runner's manifest has
	// Archives are the archives that the run stands for, if a template chooses the release's archive.
	Archives []string `json:"archives,omitempty"`
	// Announcement is the one under which it was started, or last barred a host.
	Announcement string `json:"announcement"`

	Hook  string    `json:"hook"` // its label in the log
	Node  string    `json:"node"`
	Lease string    `json:"session,omitempty"` // the runner's
	Time  time.Time `json:"time"`              // when it started
	State OnceState `json:"state"`
}

// Unknown reports whether the runner died, so that the hook may have done all, some or none of its work.
func (r OnceRun) Unknown() bool { return r.State == OnceUnknown }

// Unsettled reports whether a person must decide how to go on.
func (r OnceRun) Unsettled() bool { return r.State == OnceFailed || r.Unknown() }

// Problem says what has become of an unsettled run.
func (r OnceRun) Problem() string {
	if r.Unknown() {
		return fmt.Sprintf("the outcome of %s is unknown: %s was lost while it ran that once hook", r.Hook, r.Node)
	}
	return fmt.Sprintf("%s failed on %s, and is a once hook", r.Hook, r.Node)
}

// HaltReason is Problem, with the way to go on.
func (r OnceRun) HaltReason() string {
	return r.Problem() + "; see what it did, then resume with --once=retry or --once=done"
}

// IrreversibleStart says that an irreversible hook of a release has started on some host.
type IrreversibleStart struct {
	Release string `json:"release"`
	Hook    string `json:"hook"`
}

// The limits of OnceRuns, which every waiting host reads.
const (
	maxOnceEntries  = 32
	maxFingerprints = 4096
	fingerprintSize = 6
)

// OnceRuns are the runs of an app's once hooks, and the starts of its irreversible ones.
// The lists are newest first. An entry that no longer fits leaves a fingerprint.
type OnceRuns struct {
	Runs   []OnceRun           `json:"runs,omitempty"`
	Starts []IrreversibleStart `json:"irreversible,omitempty"`
	Older  []byte              `json:"older,omitempty"` // fingerprints, end to end

	Lease   string `json:"-"` // of the host that is running a once hook
	Version uint64 `json:"-"`
}

// NoteLostRunners makes a run unknown if its runner no longer has the document locked.
func (o *OnceRuns) NoteLostRunners() {
	for i, run := range o.Runs {
		if run.State == OnceRunning && (o.Lease == "" || run.Lease != o.Lease) {
			o.Runs[i].State = OnceUnknown
		}
	}
}

// Running returns the run that is under way, of whichever release, or nil.
func (o *OnceRuns) Running() *OnceRun {
	return o.first(func(r OnceRun) bool { return r.State == OnceRunning })
}

func (o *OnceRuns) first(match func(OnceRun) bool) *OnceRun {
	if at := slices.IndexFunc(o.Runs, match); at >= 0 {
		return &o.Runs[at]
	}
	return nil
}

// belongsTo reports whether an announcement is about the build that the run was for, whatever a host's archive is.
// A template can give one release's hosts different archives, and can also give the release a new build.
func (r OnceRun) belongsTo(an *Announcement) bool {
	resumed := an.Resume && len(an.Past) > 0 && an.Past[0].ID == r.Announcement
	sameBuild := len(r.Archives) == 0 || r.Announcement == an.ID || resumed
	return r.Release == an.Release && sameBuild
}

// Find returns a hook's run, which is open if there has been none. archive is "" unless a template has chosen it.
func (o *OnceRuns) Find(id OnceID, archive string, an *Announcement) OnceRun {
	run := cmp.Or(
		o.first(func(r OnceRun) bool { return r.OnceID == id && r.Announcement == an.ID }),
		o.first(func(r OnceRun) bool { return r.OnceID == id && slices.Contains(r.Archives, archive) }),
		o.first(func(r OnceRun) bool { return r.OnceID == id && r.belongsTo(an) }),
	)
	if run != nil {
		return *run
	}
	for _, state := range []OnceState{OnceDone, OnceUnknown, OnceFailed} {
		if o.remembers(runFingerprint(id, archive, state)) {
			return OnceRun{OnceID: id, Node: "an earlier host", State: state}
		}
	}
	return OnceRun{OnceID: id, State: OnceOpen}
}

// Put stores a run as the newest, in the place of any earlier entry for it.
func (o *OnceRuns) Put(run OnceRun) {
	others := slices.DeleteFunc(slices.Clone(o.Runs), func(r OnceRun) bool {
		shared := slices.ContainsFunc(r.Archives, func(a string) bool { return slices.Contains(run.Archives, a) })
		return r.OnceID == run.OnceID && (shared || len(r.Archives) == 0)
	})
	o.Runs = append([]OnceRun{run}, others...)
	if len(o.Runs) <= maxOnceEntries {
		return
	}
	for _, old := range o.Runs[maxOnceEntries:] {
		if len(old.Archives) == 0 {
			o.remember(runFingerprint(old.OnceID, "", old.State))
		}
		for _, archive := range old.Archives {
			o.remember(runFingerprint(old.OnceID, archive, old.State))
		}
	}
	o.Runs = o.Runs[:maxOnceEntries]
}

// Started returns the label of the first irreversible hook of a release that has started, or "".
func (o *OnceRuns) Started(release string) string {
	if at := slices.IndexFunc(o.Starts, func(s IrreversibleStart) bool { return s.Release == release }); at >= 0 {
		return o.Starts[at].Hook
	}
	if o.remembers(fingerprint("irreversible " + release)) {
		return "a hook"
	}
	return ""
}

// Start notes that an irreversible hook of a release is about to start.
func (o *OnceRuns) Start(release, hook string) {
	if o.Started(release) != "" {
		return
	}
	o.Starts = append([]IrreversibleStart{{release, hook}}, o.Starts...)
	if len(o.Starts) > maxOnceEntries {
		o.remember(fingerprint("irreversible " + o.Starts[maxOnceEntries].Release))
		o.Starts = o.Starts[:maxOnceEntries]
	}
}

func runFingerprint(id OnceID, archive string, state OnceState) []byte {
	return fingerprint(fmt.Sprintf("%s %s %d %s", id.Release, archive, id.Number, state))
}

func fingerprint(text string) []byte {
	sum := sha256.Sum256([]byte(text))
	return sum[:fingerprintSize]
}

func (o *OnceRuns) remember(mark []byte) {
	o.Older = slices.Concat(mark, o.Older[:min(len(o.Older), (maxFingerprints-1)*fingerprintSize)])
}

func (o *OnceRuns) remembers(mark []byte) bool {
	for old := range slices.Chunk(o.Older, fingerprintSize) {
		if bytes.Equal(old, mark) {
			return true
		}
	}
	return false
}

// Unsettled returns the run that bars an announcement, or nil. Nothing bars a rollback, which runs no once hook.
func (o *OnceRuns) Unsettled(an *Announcement) *OnceRun {
	if an == nil || an.Rollback {
		return nil
	}
	seen := map[int]bool{} // an older run of the same hook was for an older build
	for i, run := range o.Runs {
		if !run.belongsTo(an) || seen[run.Number] {
			continue
		}
		if run.Unsettled() {
			return &o.Runs[i]
		}
		seen[run.Number] = true
	}
	return nil
}

// UnsettledOnce returns the run of the announced release that failed or whose runner died, or nil.
func (v *View) UnsettledOnce() *OnceRun { return v.Once.Unsettled(v.Announcement) }

// Irreversible returns the first of these releases of which an irreversible hook has started on any host.
func (v *View) Irreversible(releases []string) (release, hook string, found bool) {
	for _, release := range releases {
		if hook := v.Once.Started(release); hook != "" {
			return release, hook, true
		}
	}
	return "", "", false
}

// onceHalt says why a once hook of the announced release bars every host from going on, or returns "".
func (v *View) onceHalt() string {
	if run := v.UnsettledOnce(); run != nil {
		return run.HaltReason()
	}
	return ""
}
