package prune

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/internal/release/trust"
	"github.com/stretcher/stretcher/lib/internal/store"
)

// kind says what a group of files is.
type kind string

const (
	release  kind = "release"  // a manifest and its signature
	archive  kind = "archive"  // an archive and the files beside it
	leftover kind = "leftover" // the temporary file of an upload
)

// file is a name that st-push gives. The folder has the file itself, its backup, or both.
type file struct {
	name           string
	stored, backup *store.Entry
}

// readable returns an entry that has the file's content.
func (f *file) readable() store.Entry { return *cmp.Or(f.stored, f.backup) }

// group is the files that are kept or removed together.
type group struct {
	kind  kind
	name  string  // of the manifest or the archive, which need not be there
	id    string  // the release's ID, or the archive's SHA-256
	files []*file // by name, so the manifest or the archive is first

	content content  // of a release's manifest
	reasons []string // to keep it
}

func (g *group) doomed() bool { return len(g.reasons) == 0 }

func (g *group) keep(reason string) {
	if !slices.Contains(g.reasons, reason) {
		g.reasons = append(g.reasons, reason)
	}
}

func (g *group) file(name string) *file {
	if at := slices.IndexFunc(g.files, func(f *file) bool { return f.name == name }); at >= 0 {
		return g.files[at]
	}
	return nil
}

// stored returns the manifest or the archive, or nil if it is not there under its own name.
func (g *group) stored() *store.Entry {
	if main := g.file(g.name); main != nil {
		return main.stored
	}
	return nil
}

func (g *group) hasBackup() bool {
	return slices.ContainsFunc(g.files, func(f *file) bool { return f.backup != nil })
}

func (g *group) title() string {
	if g.kind == release {
		return "release " + g.id
	}
	return "archive " + g.name
}

// outsider is a manifest that is never removed: latest.yml, one that st-push did not write, or one in another folder.
type outsider struct {
	name string
	content
}

// survey is a folder at one moment, and what is to become of its files.
type survey struct {
	now                           time.Time
	releases, archives, leftovers []*group // the releases newest first
	byName                        map[string]*group
	namers                        map[string][]*group // the releases that name an archive, by its SHA-256

	outsiders []outsider
	symlinks  []store.Entry
	foreign   []string // the files that st-push did not write
	folders   []string
	unchecked []string // what could not be found out
}

func (s *survey) groups() []*group { return slices.Concat(s.releases, s.archives, s.leftovers) }

// sortFiles divides a folder's files into groups, and sets apart those that only have a name like st-push's.
func (r *reader) sortFiles(ctx context.Context, listing store.Listing) (*survey, error) {
	s := &survey{now: listing.Now, folders: listing.Folders, byName: map[string]*group{}, namers: map[string][]*group{}}
	slices.SortFunc(listing.Files, func(a, b store.Entry) int { return strings.Compare(a.Name, b.Name) })
	var others []store.Entry
	for _, e := range listing.Files {
		if !s.add(e) {
			others = append(others, e)
		}
	}
	candidates := slices.SortedFunc(maps.Values(s.byName), func(a, b *group) int { return cmp.Compare(a.name, b.name) })
	// Releases first, because an archive is also proved by a manifest that names it.
	for _, k := range []kind{release, archive, leftover} {
		groups := slices.DeleteFunc(slices.Clone(candidates), func(g *group) bool { return g.kind != k })
		proved := make([]bool, len(groups))
		err := inParallel(ctx, len(groups), func(ctx context.Context, i int) (err error) {
			proved[i], err = r.prove(ctx, s, groups[i])
			return err
		})
		if err != nil {
			return nil, err
		}
		for i, g := range groups {
			if proved[i] {
				s.accept(g)
			} else {
				others = append(others, s.reject(g)...)
			}
		}
	}
	return s, r.readOthers(ctx, s, others)
}

// add puts a file in its group, if its name allows.
func (s *survey) add(e store.Entry) bool {
	name, isBackup := strings.CutSuffix(e.Name, backupSuffix)
	k, main, id, ok := groupOf(name)
	if e.Temporary {
		k, main, ok = leftover, name, true
	}
	if !ok || e.Symlink {
		return false
	}
	g := cmp.Or(s.byName[main], &group{kind: k, name: main, id: id})
	s.byName[main] = g
	f := g.file(name)
	if f == nil {
		f = &file{name: name}
		g.files = append(g.files, f)
		slices.SortFunc(g.files, func(a, b *file) int { return strings.Compare(a.name, b.name) })
	}
	if isBackup {
		f.backup = &e
	} else {
		f.stored = &e
	}
	return true
}

func (s *survey) accept(g *group) {
	switch g.kind {
	case release:
		s.releases = append(s.releases, g)
		for _, sum := range g.content.sums {
			s.namers[sum] = append(s.namers[sum], g)
		}
	case archive:
		s.archives = append(s.archives, g)
	default:
		s.leftovers = append(s.leftovers, g)
	}
}

// reject returns the files of a group that is not st-push's.
func (s *survey) reject(g *group) (entries []store.Entry) {
	delete(s.byName, g.name)
	for _, f := range g.files {
		for _, e := range []*store.Entry{f.stored, f.backup} {
			if e != nil {
				entries = append(entries, *e)
			}
		}
	}
	return entries
}

// prove reports whether st-push wrote a group. It reads the content of a release.
func (r *reader) prove(ctx context.Context, s *survey, g *group) (ok bool, err error) {
	main := g.file(g.name)
	switch {
	case g.kind == leftover:
		return true, nil
	case g.kind == release && main != nil:
		g.content, err = r.read(ctx, main.readable())
		return g.content.release == g.id && g.content.archive != "", err
	case g.hasBackup():
		return true, nil
	case g.kind == release:
		return r.isOwnSignature(ctx, g)
	case slices.ContainsFunc(s.namers[g.id], func(namer *group) bool { return namer.content.archive == g.name }):
		return true, nil
	default:
		return r.hasOwnIndex(ctx, g)
	}
}

// readOthers reads the files that are never removed, since any of them may be a manifest.
func (r *reader) readOthers(ctx context.Context, s *survey, others []store.Entry) error {
	slices.SortFunc(others, func(a, b store.Entry) int { return strings.Compare(a.Name, b.Name) })
	contents, failures := make([]content, len(others)), make([]error, len(others))
	err := inParallel(ctx, len(others), func(ctx context.Context, i int) error {
		if e := others[i]; !binaryName.MatchString(e.Name) {
			contents[i], failures[i] = r.read(ctx, e)
		}
		if manifestName.MatchString(others[i].Name) || !isDenied(failures[i]) {
			return failures[i]
		}
		return nil
	})
	for i, e := range others {
		if e.Name != manifest.LatestName && e.Name != manifest.LatestName+trust.SignatureSuffix {
			s.foreign = append(s.foreign, e.Name)
		}
		if e.Target != "" {
			s.symlinks = append(s.symlinks, e)
		}
		if failures[i] != nil {
			s.unchecked = append(s.unchecked, e.Name+" may not be read, and is taken not to be a manifest")
		}
		if contents[i].opaque {
			s.unchecked = append(s.unchecked, "a template chooses the archive of "+e.Name+
				", so every release is kept; spell out its SHA-256 checksum, or move it out of the folder")
		}
		if contents[i].release != "" {
			s.outsiders = append(s.outsiders, outsider{e.Name, contents[i]})
		}
	}
	return err
}
