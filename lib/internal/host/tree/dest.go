package tree

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

// NotYet is the error for a dest that does not exist and cannot be created now. A pre hook may still
// fix that, for example by mounting its parent.
type NotYet struct{ error }

func (e NotYet) Unwrap() error { return e.error }

// Resolve returns an absolute path without the symlinks in the part of it that exists.
func Resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil || path == filepath.Dir(path) {
		return resolved
	}
	return filepath.Join(Resolve(filepath.Dir(path)), filepath.Base(path))
}

func exists(path string) bool {
	_, err := dirfd.Cwd.Lstat(path)
	return err == nil
}

// existingAncestor returns path if it exists, or else its closest parent that does.
func existingAncestor(path string) string {
	for !exists(path) && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	return path
}

func (p *Pending) resolve() string {
	if p.spec.Whole { // the rename targets this name, so a symlink there is not followed
		return filepath.Join(Resolve(filepath.Dir(p.spec.Dest)), filepath.Base(p.spec.Dest))
	}
	return Resolve(p.spec.Dest)
}

// inspectDest checks dest, makes the root node, and chooses where the staging directory goes: beside
// dest if a rename from there works and files get the same ACL and label there, otherwise inside dest.
func (p *Pending) inspectDest() error {
	p.spec.Whole = p.spec.Whole || p.fillsMount
	p.dest = p.resolve()
	p.fillsMount = p.canFillMount()
	p.spec.Whole = p.spec.Whole && !p.fillsMount
	p.nameStaging()
	if p.dest == "/" {
		return fmt.Errorf("dest %s is the root directory", p.spec.Dest)
	}
	user, parent := p.spec.User, filepath.Dir(p.dest)
	p.base = existingAncestor(parent)
	top := outsideNode(parent)
	p.root = &node{
		attrs: attrs{mode: unix.S_IFDIR | p.spec.Mode, uid: user.UID, gid: user.GID, mtime: anyTime},
		name:  filepath.Base(p.dest), parent: top,
		dir: &directory{children: map[string]*node{}, depth: 1},
	}
	p.owners, p.stagingDirs = newOwners(), nil

	info, err := dirfd.Cwd.Lstat(p.dest)
	switch {
	case p.spec.Whole || err != nil:
		p.root.staged = true
		top.dir.stagingDir = p.newStagingDir(outsideNode(p.wholeContainer()))
		return p.checkCreatable()
	case info.Type() == unix.S_IFLNK && !p.spec.DryRun:
		return NotYet{fmt.Errorf("dest %s is a symlink to nothing", p.spec.Dest)}
	case info.Type() == unix.S_IFLNK:
		p.root.staged = true
		return nil
	case !info.IsDir():
		return fmt.Errorf("dest %s is not a directory", p.spec.Dest)
	}

	p.root.found = info
	p.root.dir.mountRoot, p.root.dir.project = IsMountRoot(p.dest), projectOf(p.dest)
	container := p.root
	if above, err := dirfd.Cwd.Lstat(parent); err == nil && !p.root.dir.mountRoot && !above.Locked &&
		projectOf(parent) == p.root.dir.project && dirfd.Cwd.Writable(parent) == nil && dirfd.Inherit(parent, p.dest) {
		container = top
	}
	p.root.dir.stagingDir = p.newStagingDir(container)
	return nil
}

// wholeContainer returns the directory that holds the staging directory of a whole tree. It must be on
// the mount, and in the quota project, that the tree is renamed to.
func (p *Pending) wholeContainer() string {
	container := existingAncestor(filepath.Dir(p.dest))
	if p.spec.Home == "" {
		return container
	}
	home := existingAncestor(Resolve(p.spec.Home))
	here, _ := dirfd.Cwd.Lstat(container)
	there, err := dirfd.Cwd.Lstat(home)
	if err == nil && there.Mount == here.Mount && projectOf(home) == projectOf(container) {
		return home
	}
	return container
}

// checkCreatable finds out early whether dest and its parents can be created.
func (p *Pending) checkCreatable() error {
	if p.spec.DryRun {
		return nil
	}
	base := existingAncestor(filepath.Dir(p.dest))
	if info, err := os.Stat(base); err != nil || !info.IsDir() {
		return NotYet{fmt.Errorf("create %s: %s is not a directory", p.spec.Dest, base)}
	}
	if err := dirfd.Cwd.Writable(base); err != nil {
		return NotYet{p.errCannotStage(base, err)}
	}
	return nil
}

func (p *Pending) errCannotStage(dir string, cause error) error {
	err := fmt.Errorf("stage the release in %s: %w", dir, cause)
	if errors.Is(cause, unix.EACCES) {
		return hint.With(err, "user %d needs to write to dest or to its parent", p.spec.User.UID)
	}
	return err
}

// checkGuarded refuses a dest whose sync would delete a guarded directory.
func (p *Pending) checkGuarded() error {
	for _, dir := range p.spec.Guarded {
		// The unresolved path is checked too: it may lead through a symlink in dest.
		for _, path := range []string{Resolve(dir), dir} {
			rest, inside := strings.CutPrefix(path+"/", p.dest+"/")
			rest = strings.TrimSuffix(rest, "/")
			if inside && (p.spec.Whole || !p.protects(rest)) {
				return hint.With(fmt.Errorf("dest %s holds %s, which this tool needs to keep", p.spec.Dest, dir),
					"protect it with excludes, or move it with --state-dir and --cache-dir")
			}
		}
	}
	return nil
}

// protects reports whether the excludes match path or one of its parents.
func (p *Pending) protects(path string) bool {
	for ; path != "" && path != "."; path = filepath.Dir(path) {
		info, err := dirfd.Cwd.Lstat(filepath.Join(p.dest, path))
		if p.filter.Excluded(path, err != nil || info.IsDir()) {
			return true
		}
	}
	return false
}
