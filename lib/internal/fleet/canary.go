package fleet

import "github.com/stretcher/stretcher/lib/job"

// canaryCount is how far the canaries of an announcement have come.
type canaryCount struct {
	have      int  // deploying, or healthy on this release
	wanted    int  // the size of the wave, or fewer if the fleet cannot supply it
	deploying bool // one of them is not done yet
}

func (c canaryCount) baking() bool { return c.have > 0 && c.have >= c.wanted && !c.deploying }

func (v *View) canaries() canaryCount {
	var c canaryCount
	for _, r := range v.Reports {
		// One that is still at work when its rollout is resumed stays a canary.
		concerned := v.isCurrent(r) || v.Announcement.Resume && r.Release == v.Announcement.Release
		if concerned && r.Canary && r.Working() && !r.Failed() {
			c.have++
			c.deploying = true
		}
	}
	candidates, anyHealthy := 0, v.anyHealthy()
	for _, h := range v.Hosts {
		r := v.Reports[h.Node]
		staging := v.isCurrent(r) && r.isPreparing()
		updated := !r.Slot && (v.Announcement.stateOf(r) == Updated || v.isCanaryAgain(r))
		hasRelease := updated || v.hadReleaseBeforeResume(r) || v.waitsWithRelease(r)
		switch {
		case hasRelease && !h.Dead && v.neighbourOn(h.Node) != "":
			c.have++ // another app is restarting it, and the bake begins again after that
			c.deploying = true
		case h.Healthy() && updated:
			c.have++
		case v.Orders.IsHeld(h.Node):
		case h.Healthy() && v.hadReleaseBeforeResume(r):
			c.have++
			c.deploying = c.deploying || staging // it is finding out whether it must deploy again
		case !v.isCurrent(r) || r.Held || staging || r.Phase == Waiting:
			if h.Healthy() || !h.Dead && (!anyHealthy || v.isWaiting(r) && !h.Parked) {
				candidates++
			}
		}
	}
	c.wanted = min(v.waveSize(v.Announcement.Wave), c.have+candidates)
	return c
}

// isCanaryAgain finds a canary whose host has been asked for the same deploy once more, and waits for a slot.
func (v *View) isCanaryAgain(r Report) bool {
	return v.isCurrent(r) && r.Canary && !r.Slot && r.Status == job.Pending && r.IsLive()
}

// waitsWithRelease finds a host that must deploy again after a resume. As a canary it exposes no further host.
func (v *View) waitsWithRelease(r Report) bool {
	return v.Announcement.Resume && v.Announcement.CanariesOnly() && v.isWaiting(r) && r.IsLive()
}

// hadReleaseBeforeResume finds a canary of the rollout that this one resumes, so that no further one is needed.
func (v *View) hadReleaseBeforeResume(r Report) bool {
	an := v.Announcement
	if !an.Resume || r.Running().Release != an.Release {
		return false
	}
	if v.isCurrent(r) {
		return r.isPreparing()
	}
	return !r.Failed() && r.Phase == Done
}
