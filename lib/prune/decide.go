package prune

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/table"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/job"
)

// uploadGrace is how long a file may wait for the manifest that st-push uploads after it, whatever --min-age says.
const uploadGrace = time.Hour

func tooYoung(o Options) string { return "younger than " + o.MinAge.String() }

// decide gives each group its reasons to stay. One that gets none is doomed.
func (s *survey) decide(o Options, uses []board.Use) {
	s.sortReleases()
	s.keepUsed(uses)
	s.keepNamedByOutsiders()
	s.keepNewest(int(o.Keep))
	for _, g := range s.releases {
		s.keepYoung(g, o)
	}
	for _, g := range s.archives {
		for _, namer := range s.namers[g.id] {
			if !namer.doomed() {
				g.keep("named by " + namer.title())
			}
		}
		s.keepYoung(g, o)
	}
	for _, g := range s.leftovers {
		s.keepYoung(g, o)
	}
}

func (s *survey) latest() string {
	if at := slices.IndexFunc(s.outsiders, func(o outsider) bool { return o.name == manifest.LatestName }); at >= 0 {
		return s.outsiders[at].release
	}
	return ""
}

// time is when the manifest or the archive was uploaded, or zero if it is not there.
func (g *group) time() time.Time {
	if g == nil || g.stored() == nil {
		return time.Time{}
	}
	return g.stored().Time
}

// sortReleases puts the newest first. S3 tells the time only to the second, so there can be ties.
func (s *survey) sortReleases() {
	latest := s.latest()
	rank := func(g *group) int {
		if g.id == latest {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(s.releases, func(a, b *group) int {
		return cmp.Or(b.time().Compare(a.time()), rank(a)-rank(b),
			s.byName[b.content.archive].time().Compare(s.byName[a.content.archive].time()))
	})
}

func (s *survey) keepUsed(uses []board.Use) {
	// A release can be stored under several names, one for each signing key. Reports shorten an archive's SHA-256.
	releases, archives := map[string][]*group{}, map[string][]*group{}
	for _, g := range s.releases {
		releases[g.id] = append(releases[g.id], g)
	}
	for _, g := range s.archives {
		id := (&job.Manifest{Checksum: g.id}).ArchiveID()
		archives[id] = append(archives[id], g)
	}
	hosts := map[*group]map[string][]string{} // by the words that go before their names
	for _, use := range uses {
		used := slices.Concat(releases[use.Release], archives[use.Archive])
		// By name alone, since hosts may read the folder at another URL.
		if named := s.byName[baseName(use.ManifestURL)]; named != nil {
			used = append(used, named)
		}
		for _, g := range used {
			if use.Host == "" {
				g.keep(use.Why)
				continue
			}
			if hosts[g] == nil {
				hosts[g] = map[string][]string{}
			}
			hosts[g][use.Why] = append(hosts[g][use.Why], use.Host)
		}
	}
	for g, byWhy := range hosts {
		for _, why := range slices.Sorted(maps.Keys(byWhy)) {
			g.keep(why + " " + table.Some(slices.Compact(slices.Sorted(slices.Values(byWhy[why])))))
		}
	}
}

func (s *survey) keepNamedByOutsiders() {
	for _, o := range s.outsiders {
		for _, g := range s.releases {
			switch {
			case o.opaque: // deleting a manifest would free nothing
				g.keep(o.name + " may name its archive")
			case o.name == manifest.LatestName && o.release == g.id: // a rollback to it needs its lasting name
				g.keep("it is " + manifest.LatestName)
			}
		}
		for _, g := range s.archives {
			if o.opaque {
				g.keep(o.name + " may name it")
			} else if slices.Contains(o.sums, g.id) {
				g.keep("named by " + o.name)
			}
		}
	}
	for _, link := range s.symlinks {
		_, main, _, _ := groupOf(link.Target)
		if g := s.byName[main]; g != nil {
			g.keep("the symlink " + link.Name + " leads to it")
		}
	}
}

// keepNewest counts for each app apart, so that a busy app does not push out the releases of a quiet one.
func (s *survey) keepNewest(n int) {
	newest := map[string][]string{}
	for _, g := range s.releases {
		ids := newest[g.content.app]
		if g.stored() != nil && len(ids) < n && !slices.Contains(ids, g.id) {
			ids = append(ids, g.id)
			newest[g.content.app] = ids
		}
		if g.stored() != nil && slices.Contains(ids, g.id) {
			g.keep(fmt.Sprintf("among the newest %d", n))
		}
	}
}

// keepYoung keeps what is younger than --min-age, and what an upload has written ahead of its manifest.
func (s *survey) keepYoung(g *group, o Options) {
	var lastManifest time.Time
	if g.kind == release {
		lastManifest = g.time()
	}
	for _, namer := range s.namers[g.id] {
		lastManifest = later(lastManifest, namer.time())
	}
	for _, f := range g.files {
		if f.stored == nil {
			continue
		}
		age := max(s.now.Sub(f.stored.Time), 0)
		doomedBefore := f.backup != nil && !f.stored.Time.After(f.backup.Time)
		switch {
		case age < time.Duration(o.MinAge):
			g.keep(tooYoung(o))
		case g.doomed() && age < uploadGrace && f.stored.Time.After(lastManifest) && !doomedBefore:
			g.keep("its upload may be under way")
		}
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// isNamed reports whether a stored manifest names an archive, even a manifest that is doomed.
func (s *survey) isNamed(g *group) bool {
	return slices.ContainsFunc(s.namers[g.id], func(namer *group) bool { return namer.stored() != nil })
}

// keptWithRelease reports whether a kept release explains why an archive stays.
func (s *survey) keptWithRelease(g *group) bool {
	return slices.ContainsFunc(s.namers[g.id], func(namer *group) bool { return !namer.doomed() })
}

// isWanted reports whether a group's files must be there under their own names.
func (s *survey) isWanted(g *group) bool {
	return !g.doomed() || g.kind == archive && s.isNamed(g) || g.kind == release && g.stored() != nil
}
