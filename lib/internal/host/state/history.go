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

	// Protects are the exclude patterns under which it changed dest. Of equal lists, only the latest is kept.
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
	return d.Release == other.Release && (d.Archive == nil || other.Archive == nil || d.Archive.Checksum == other.Archive.Checksum)
}

// Add appends a deploy, and returns its Seq.
func (d *Dest) Add(deploy Deploy) int {
	deploy.Seq = 1
	if len(d.History) > 0 {
		deploy.Seq = d.History[len(d.History)-1].Seq + 1
	}
	for i, old := range d.History {
		if slices.Equal(old.Protects, deploy.Protects) {
			d.History[i].Protects = nil
		}
	}
	d.History = append(d.History, deploy)

	needed := d.Restorable()
	isNeeded := func(old Deploy) bool {
		return old.Seq == d.Live || slices.ContainsFunc(needed, func(n Deploy) bool { return n.Seq == old.Seq })
	}
	for i, old := range d.History {
		if !old.Good() || !slices.ContainsFunc(needed, old.sameAs) { // a manifest may hold secrets
			d.History[i].ManifestURL, d.History[i].Manifest, d.History[i].Archive = "", nil, nil
		}
	}
	excess := len(d.History) - maxHistory
	d.History = slices.DeleteFunc(d.History, func(old Deploy) bool {
		if excess <= 0 || isNeeded(old) || old.Seq == deploy.Seq {
			return false
		}
		excess--
		return true
	})
	return deploy.Seq
}

// Restorable returns the latest deploy of each good release that is kept for a rollback, newest first.
func (d *Dest) Restorable() []Deploy {
	var found []Deploy
	limit := restorable
	for _, deploy := range slices.Backward(d.History) {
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
func (d *Dest) Last(match func(Deploy) bool) (Deploy, bool) {
	for _, deploy := range slices.Backward(d.History) {
		if match(deploy) {
			return deploy, true
		}
	}
	return Deploy{}, false
}

// LastGood returns the latest deploy that succeeded.
func (d *Dest) LastGood() (Deploy, bool) { return d.Last(Deploy.Good) }

// Previous returns the good deploy to go back to. If the live one is itself a
// step back, that is the one before its origin, so that steps add up.
func (d *Dest) Previous() (Deploy, bool) {
	live, ok := d.Last(func(deploy Deploy) bool { return deploy.Seq == d.Live })
	if !ok || !live.Good() && live.Origin == 0 {
		return d.LastGood()
	}
	return d.Last(func(deploy Deploy) bool {
		return deploy.Good() && deploy.Seq < cmp.Or(live.Origin, live.Seq) && !deploy.sameAs(live)
	})
}
