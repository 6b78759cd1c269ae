package pack

import (
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/release/exclude"
	"github.com/stretcher/stretcher/lib/job"
)

// hostTree is the release as a host will have it, for following its symlinks.
type hostTree struct {
	manifest  *job.Manifest
	packed    map[string]entry
	excludes  *exclude.Filter // the manifest's
	verdicts  map[string]bool // the results of excluded
	buildDirs []string        // the absolute paths of the tree on this machine, with and without symlinks
}

func newHostTree(entries []entry, m *job.Manifest, dir string) *hostTree {
	t := &hostTree{manifest: m, packed: make(map[string]entry, len(entries)), verdicts: map[string]bool{}}
	for _, e := range entries {
		t.packed[e.path] = e
	}
	t.excludes = hostExcludes(m, t.packed)
	if named, err := filepath.Abs(dir); err == nil {
		t.buildDirs = append(t.buildDirs, named)
		if resolved, err := filepath.EvalSymlinks(named); err == nil {
			t.buildDirs = append(t.buildDirs, resolved)
		}
	}
	return t
}

// within reports whether at is dir or lies below it.
func within(at, dir string) bool { return strings.HasPrefix(at+"/", strings.TrimSuffix(dir, "/")+"/") }

func (t *hostTree) shared(at string) bool {
	return slices.ContainsFunc(t.manifest.Shared, func(dir string) bool { return within(at, dir) })
}

// excluded reports whether the manifest excludes a path or one of its parents. A path that is not packed
// may be a directory on the host.
func (t *hostTree) excluded(at string) bool {
	if at == "." || at == "" {
		return false
	}
	excluded, known := t.verdicts[at]
	if !known {
		e, ok := t.packed[at]
		parent := at[:max(strings.LastIndexByte(at, '/'), 0)]
		excluded = t.excluded(parent) || t.excludes.Excluded(at, !ok || e.info.IsDir())
		t.verdicts[at] = excluded
	}
	return excluded
}

// follow resolves the target of a link in dir as a host's kernel will. It returns what is wrong, if anything.
func (t *hostTree) follow(dir, target string) concern {
	const maxLinks = 40 // as in Linux
	if path.IsAbs(target) {
		return t.absolute(path.Clean(target))
	}
	at, rest := dir, strings.Split(target, "/")
	for links := 0; len(rest) > 0; {
		at, rest = path.Join(at, rest[0]), rest[1:]
		whole := path.Join(at, path.Join(rest...))
		e, isPacked := t.packed[at]
		switch {
		case at == ".":
		case at == "..":
			return t.above(whole)
		case t.shared(at), !isPacked && t.leadsToShared(at, whole):
			return concern{}
		case t.excluded(at) && t.manifest.SyncStrategy != job.Symlink: // dest keeps the host's own
			return concern{}
		case t.excluded(at):
			return toLeftOut
		case !isPacked:
			return t.missing(at, whole)
		case e.info.Mode()&fs.ModeSymlink != 0:
			links++
			next, err := e.target()
			if err != nil || links > maxLinks {
				return dangling
			} else if path.IsAbs(next) {
				return t.absolute(path.Join(next, path.Join(rest...)))
			}
			at, rest = path.Dir(at), append(strings.Split(next, "/"), rest...)
		case !e.info.IsDir() && len(rest) > 0:
			return dangling
		}
	}
	return concern{}
}

// leadsToShared reports whether at is a directory that a host creates on the way to a shared path.
func (t *hostTree) leadsToShared(at, whole string) bool {
	return slices.ContainsFunc(t.manifest.Shared, func(shared string) bool {
		return within(shared, at) && (within(whole, shared) || within(shared, whole))
	})
}

// missing judges a link to whole, of which the part at is not packed.
func (t *hostTree) missing(at, whole string) concern {
	if t.manifest.SyncStrategy != job.Symlink && !within(whole, "..") && t.excluded(whole) {
		return concern{}
	}
	if t.packed[""].has(at) {
		return toLeftOut
	}
	return dangling
}

// above judges a relative path that leaves the release.
func (t *hostTree) above(at string) concern {
	if t.manifest.SyncStrategy == job.Symlink && within(at, "../../shared") {
		return concern{}
	}
	return outside
}

func (t *hostTree) absolute(at string) concern {
	switch dest := t.manifest.Dest; {
	case dest != "" && within(at, dest):
		return concern{}
	case slices.ContainsFunc(t.buildDirs, func(dir string) bool { return within(at, dir) }):
		return intoBuild
	default:
		return outside
	}
}
