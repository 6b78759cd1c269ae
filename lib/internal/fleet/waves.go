package fleet

import "time"

// waveSize is how many hosts have the release when a wave is done. Waves are cumulative.
func (v *View) waveSize(wave int) int {
	waves := v.Announcement.Rollout.CanaryWaves()
	if len(waves) == 0 {
		return 0
	}
	size := 0
	for _, limit := range waves[:min(wave+1, len(waves))] {
		size = max(size, limit.Of(len(v.Hosts)))
	}
	return size
}

// AfterBake returns the announcement as it is once the current bake has ended.
// A wave that would add no host is passed over, with its bake.
func (v *View) AfterBake(now time.Time) *Announcement {
	an := *v.Announcement
	an.Passed = now.UTC()
	reached := max(v.waveSize(an.Wave), v.canaries().have)
	for wave := an.Wave + 1; wave < len(an.Rollout.CanaryWaves()); wave++ {
		if v.waveSize(wave) > reached {
			an.Wave, an.BakeStart = wave, time.Time{}
			return &an
		}
	}
	an.Baked = true
	return &an
}

// BakeLeft is how long a timed bake that has begun still lasts, by the clock of the host that began it.
func (an *Announcement) BakeLeft(now time.Time) time.Duration {
	bake := time.Duration(an.Rollout.Bake)
	if an.BakeStart.IsZero() {
		return bake
	}
	return min(max(bake-now.Sub(an.BakeStart), 0), bake)
}
