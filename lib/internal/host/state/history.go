package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/job"
)

const (
	// maxHistory is how many deploys of a dest are remembered, beyond those that a rollback needs.
	maxHistory = 50
	// restorable is how many good releases can be deployed again where a manifest has no keep.
	restorable = 5
)

// Deploy is one attempt to deploy a release.
type Deploy struct {
	Seq     int        `json:"seq"`
	Time    time.Time  `json:"time"`
	Seconds float64    `json:"seconds"`
	Release string     `json:"release"`
	Status  job.Status `json:"status"`
	Error   string     `json:"error,omitempty"`
	Dir     string     `json:"dir,omitempty"`    // its name in dest/releases
	Origin  int        `json:"origin,omitempty"` // the Seq of the deploy that this one goes back to

	ArchiveID string `json:"archive_id,omitempty"`
	Rollback  bool   `json:"rollback,omitempty"` // it was a rollback, by hand or with the fleet

	Labels job.Labels `json:"labels,omitempty"`

	// Protects are the exclude patterns under which it changed dest, unless a later deploy has an equal list.
	Protects []string `json:"protects,omitempty"`

	// What it takes to deploy the release again. Only the latest good ones have it.
	ManifestURL string        `json:"manifest_url,omitempty"`
	Manifest    *job.Manifest `json:"manifest,omitempty"`
	Archive     *job.Archive  `json:"archive,omitempty"`
}

// Good reports whether the deploy succeeded.
func (d Deploy) Good() bool { return d.Status == job.Deployed }

// Ended is when the outcome was known.
func (d Deploy) Ended() time.Time { return d.Time.Add(time.Duration(d.Seconds * float64(time.Second))) }

// sameAs also looks at the archive, which a template can vary within one release.
func (d Deploy) sameAs(other Deploy) bool {
	sameArchive := d.ArchiveID == "" || other.ArchiveID == "" || d.ArchiveID == other.ArchiveID
	return d.Release == other.Release && sameArchive
}

// succeededIn reports whether another deploy was a success of the same release.
func (d Deploy) succeededIn(other Deploy) bool { return other.Good() && other.sameAs(d) }

// Add appends a deploy, and returns its Seq.
func (d *History) Add(deploy Deploy) int {
	deploy.Seq = 1
	if len(d.Deploys) > 0 {
		deploy.Seq = d.Deploys[len(d.Deploys)-1].Seq + 1
	}
	// Equal lists are stored once. But NewerThan passes over a release that returns, so the others keep theirs.
	returns := slices.ContainsFunc(d.Deploys, deploy.succeededIn)
	for i, old := range d.Deploys {
		if slices.Equal(old.Protects, deploy.Protects) && (!returns || old.sameAs(deploy)) {
			d.Deploys[i].Protects = nil
		}
	}
	d.Deploys = append(d.Deploys, deploy)

	needed := d.Restorable()
	isNeeded := func(old Deploy) bool {
		return old.Seq == d.Live || slices.ContainsFunc(needed, func(n Deploy) bool { return n.Seq == old.Seq })
	}
	for i, old := range d.Deploys {
		if !old.Good() || !slices.ContainsFunc(needed, old.sameAs) { // a manifest may hold secrets
			d.Deploys[i].ManifestURL, d.Deploys[i].Manifest, d.Deploys[i].Archive = "", nil, nil
		}
	}
	excess := len(d.Deploys) - maxHistory
	d.Deploys = slices.DeleteFunc(d.Deploys, func(old Deploy) bool {
		if excess <= 0 || isNeeded(old) || old.Seq == deploy.Seq {
			return false
		}
		excess--
		return true
	})
	return deploy.Seq
}

// interrupted is the error of a deploy that never saved its outcome.
const interrupted = "interrupted"

// AddInterrupted enters a run that never saved its outcome, and reports whether there was one.
// The caller holds the lock, and gives the claim that it has found there, or nil.
func (d *History) AddInterrupted(claim *Claim) bool {
	entry := d.Begun
	if entry == nil {
		if claim == nil {
			return false
		}
		if _, saved := d.Last(func(old Deploy) bool { return !old.Ended().Before(claim.Started) }); saved {
			return false
		}
		entry = &Deploy{Time: claim.Started, Release: claim.Release}
	}
	if claim != nil && claim.Started.After(entry.Time) {
		entry.Time = claim.Started // so that this claim is known to have been entered
	}
	entry.Status, entry.Error, d.Begun = job.Failed, interrupted, nil
	d.Add(*entry)
	if claim == nil || claim.MayHaveCommitted() {
		d.Live = 0
	}
	return true
}

// Protects reports whether every rollback from here on already spares what these excludes protect.
func (d *History) Protects(patterns []string) bool {
	good, _ := d.LastGood()
	has := func(deploy Deploy) bool { return slices.Equal(deploy.Protects, patterns) }
	return d.Begun != nil && has(*d.Begun) || slices.ContainsFunc(d.After(good.Seq-1), has)
}

// WasInterrupted reports whether the last deploy was of this release, and never saved its outcome.
func (d *History) WasInterrupted(release string) bool {
	last, _ := d.Last(func(Deploy) bool { return true })
	return last.Release == release && last.Error == interrupted
}

// After returns the deploys that came after the one with this Seq.
func (d *History) After(seq int) []Deploy {
	return slices.DeleteFunc(slices.Clone(d.Deploys), func(deploy Deploy) bool { return deploy.Seq <= seq })
}

// NewerThan returns the deploys that came after a release's first success, except
// those of releases that had succeeded by then. It returns none for a release that never has.
// A release that first came here in a rollback is older than all that the dest had by then.
func (d *History) NewerThan(release Deploy) []Deploy {
	first := slices.IndexFunc(d.Deploys, release.succeededIn)
	if first < 0 {
		return nil
	}
	if d.Deploys[first].Rollback {
		return slices.DeleteFunc(slices.Clone(d.Deploys), release.sameAs)
	}
	return slices.DeleteFunc(slices.Clone(d.Deploys[first:]), func(later Deploy) bool {
		return slices.ContainsFunc(d.Deploys[:first+1], later.succeededIn)
	})
}

// Holds reports whether a release is live, and its deploy succeeded.
func (d *History) Holds(release Deploy) bool {
	good, ok := d.LastGood()
	return ok && good.Seq == d.Live && good.sameAs(release)
}

// Restorable returns the latest deploy of each good release that is kept for a rollback, newest first.
func (d *History) Restorable() []Deploy {
	var found []Deploy
	limit := restorable
	for _, deploy := range slices.Backward(d.Deploys) {
		if !deploy.Good() || len(found) == limit || slices.ContainsFunc(found, deploy.sameAs) {
			continue
		}
		if len(found) == 0 && deploy.Manifest != nil && deploy.Manifest.Keep != nil {
			limit = max(*deploy.Manifest.Keep, 2)
		}
		found = append(found, deploy)
	}
	return found
}

// Last returns the latest deploy that match accepts.
func (d *History) Last(match func(Deploy) bool) (Deploy, bool) {
	for _, deploy := range slices.Backward(d.Deploys) {
		if match(deploy) {
			return deploy, true
		}
	}
	return Deploy{}, false
}

// LastGood returns the latest deploy that succeeded.
func (d *History) LastGood() (Deploy, bool) { return d.Last(Deploy.Good) }

// Previous returns the good deploy to go back to. If the live one is itself a rollback,
// that is the one before its origin, so that each rollback goes further back.
func (d *History) Previous() (Deploy, bool) {
	live, ok := d.Last(func(deploy Deploy) bool { return deploy.Seq == d.Live })
	if !ok || !live.Good() && live.Origin == 0 {
		return d.LastGood()
	}
	return d.Last(func(deploy Deploy) bool {
		return deploy.Good() && deploy.Seq < cmp.Or(live.Origin, live.Seq) && !deploy.sameAs(live)
	})
}
