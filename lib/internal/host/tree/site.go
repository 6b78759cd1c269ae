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

// NotYet is the error for a dest that does not exist and cannot be made as
// things stand. A hook may still prepare the place.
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

// nearest returns the longest part of path that exists.
func nearest(path string) string {
	for !exists(path) && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	return path
}

func (p *Pending) resolve() string {
	if p.spec.Whole { // renamed to the name itself, not to what it may point to
		return filepath.Join(Resolve(filepath.Dir(p.spec.Dest)), filepath.Base(p.spec.Dest))
	}
	return Resolve(p.spec.Dest)
}

// survey looks at dest, makes the root node, and chooses where to stage.
func (p *Pending) survey() error {
	if p.dest = p.resolve(); p.dest == "/" {
		return fmt.Errorf("dest %s is the root directory", p.spec.Dest)
	}
	user, parent := p.spec.User, filepath.Dir(p.dest)
	top := outside(parent)
	p.root = &node{
		attrs: attrs{mode: unix.S_IFDIR | p.spec.Mode, uid: user.UID, gid: user.GID, mtime: anyTime},
		name:  filepath.Base(p.dest), parent: top,
		dir: &directory{children: map[string]*node{}, depth: 1},
	}
	p.owners, p.areas = newOwners(), nil

	info, err := dirfd.Cwd.Lstat(p.dest)
	switch {
	case p.spec.Whole || err != nil:
		p.root.staged = true
		top.dir.area = p.newArea(outside(p.wholeHost()))
		return p.checkMakeable()
	case info.Type() == unix.S_IFLNK && !p.spec.DryRun:
		return NotYet{fmt.Errorf("dest %s is a symlink to nothing", p.spec.Dest)}
	case info.Type() == unix.S_IFLNK:
		p.root.staged = true
		return nil
	case !info.IsDir():
		return fmt.Errorf("dest %s is not a directory", p.spec.Dest)
	}

	p.root.found = info
	host := p.root
	if above, err := dirfd.Cwd.Lstat(parent); err == nil && !info.MountedIn(above) && !above.Locked &&
		dirfd.Cwd.Writable(parent) == nil && dirfd.Inherit(parent, p.dest) {
		host = top
	}
	p.root.dir.area = p.newArea(host)
	return nil
}

// wholeHost is where to stage a tree that one rename puts in place.
func (p *Pending) wholeHost() string {
	host := nearest(filepath.Dir(p.dest))
	if p.spec.Home == "" {
		return host
	}
	home := nearest(Resolve(p.spec.Home))
	here, _ := dirfd.Cwd.Lstat(host)
	if there, err := dirfd.Cwd.Lstat(home); err == nil && there.Mount == here.Mount {
		return home
	}
	return host
}

// checkMakeable finds out early whether dest and its parents can be created.
func (p *Pending) checkMakeable() error {
	if p.spec.DryRun {
		return nil
	}
	base := nearest(filepath.Dir(p.dest))
	if info, err := os.Stat(base); err != nil || !info.IsDir() {
		return NotYet{fmt.Errorf("create %s: %s is not a directory", p.spec.Dest, base)}
	}
	if err := dirfd.Cwd.Writable(base); err != nil {
		return NotYet{p.errClosed(base, err)}
	}
	return nil
}

func (p *Pending) errClosed(dir string, cause error) error {
	err := fmt.Errorf("stage the release in %s: %w", dir, cause)
	if errors.Is(cause, unix.EACCES) {
		return hint.With(err, "user %d needs to write to dest or to its parent", p.spec.User.UID)
	}
	return err
}

// checkGuarded refuses a dest whose sync would delete a guarded directory.
func (p *Pending) checkGuarded() error {
	for _, dir := range p.spec.Guarded {
		// The way there counts too: it may lead through a symlink in dest.
		for _, path := range []string{Resolve(dir), dir} {
			rest, inside := strings.CutPrefix(path+"/", p.dest+"/")
			if rest = strings.TrimSuffix(rest, "/"); inside && (p.spec.Whole || !p.protects(rest)) {
				return hint.With(fmt.Errorf("dest %s holds %s, which this tool needs to keep", p.spec.Dest, dir),
					"protect it with excludes, or move it with --state-dir and --cache-dir")
			}
		}
	}
	return nil
}

func (p *Pending) protects(path string) bool {
	for ; path != "" && path != "."; path = filepath.Dir(path) {
		info, err := dirfd.Cwd.Lstat(filepath.Join(p.dest, path))
		if p.filter.Excluded(path, err != nil || info.IsDir()) {
			return true
		}
	}
	return false
}
