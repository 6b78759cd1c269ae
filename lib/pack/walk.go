package pack

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

// private is a file or directory that st-pack itself uses, and that must stay out of the archive.
type private struct {
	what string
	info fs.FileInfo
}

const secretKeyRole = "the secret key"

type walker struct {
	*packer
	private []private
	keySum  *[sha256.Size]byte // of the secret key, by which it is found in an input file; or nil
	entries []entry
	dirs    openDirs
}

// walk lists the input's tree depth first, each directory in the order of its names' bytes.
func (k *packer) walk(ctx context.Context, out *output) ([]entry, error) {
	w := &walker{packer: k}
	for _, own := range [][2]string{
		{"the output directory", out.dir}, {"the cache directory", out.cache},
		{"the directory of --to", k.stored.localPath()}, {secretKeyRole, k.options.SecretKey},
	} {
		if info, err := os.Stat(own[1]); err == nil {
			w.private = append(w.private, private{own[0], info})
		}
	}
	if info, err := os.Stat(k.options.SecretKey); err == nil && info.Mode().IsRegular() { // a pipe is used up
		if key, err := os.ReadFile(k.options.SecretKey); err == nil {
			w.keySum = new(sha256.Sum256(key))
		}
	}
	defer w.dirs.closeFrom(0)
	if err := w.addAll(ctx, out); err != nil {
		return nil, fmt.Errorf("pack %s: %w", k.inputName(), err)
	}
	return w.entries, nil
}

func (w *walker) addAll(ctx context.Context, out *output) error {
	top, err := w.top(ctx, out)
	if err != nil {
		return err
	}
	if err := w.add(ctx, top); err != nil {
		return err
	}
	if slices.ContainsFunc(w.entries, func(e entry) bool { return !e.info.IsDir() }) {
		return nil
	}
	what := "directory"
	if top.member != nil {
		what = "file"
	}
	return hint.With(errors.New("there is nothing to pack, and an empty release would empty dest"), // hosts refuse it
		"check the %s and --exclude", what)
}

func (w *walker) top(ctx context.Context, out *output) (entry, error) {
	if w.options.Dir != stdinName {
		resolved, resolveErr := filepath.EvalSymlinks(w.options.Dir) // fails for a pipe in /dev/fd
		info, err := os.Stat(w.options.Dir)
		if err != nil && strings.Contains(w.options.Dir, "://") {
			return entry{}, hint.With(errors.New("it is a URL, not a path"),
				"pipe the download into st-pack -, or promote a release with --from MANIFEST-URL")
		} else if err != nil {
			return entry{}, cmp.Or(resolveErr, err)
		}
		if what := w.privateRole(entry{info: info}); what != "" {
			return entry{}, hint.With(errors.New("it is also "+what),
				"keep the files to deploy in a directory of their own")
		}
		if info.IsDir() {
			return entry{diskPath: resolved, info: info}, resolveErr
		}
	}
	top, err := w.readInput(ctx, out)
	if err != nil {
		return entry{}, err
	}
	return entry{member: top, info: top.header.FileInfo()}, nil
}

// privateRole says what st-pack uses an entry for, or "" if it is not private.
func (w *walker) privateRole(e entry) (what string) {
	if e.member != nil && w.keySum != nil && e.member.content.sum == *w.keySum {
		return secretKeyRole
	}
	if i := slices.IndexFunc(w.private, func(p private) bool { return os.SameFile(p.info, e.info) }); i >= 0 {
		return w.private[i].what
	}
	return ""
}

func (w *walker) add(ctx context.Context, e entry) error {
	mode := e.info.Mode()
	setsID := mode.IsRegular() && mode&(fs.ModeSetuid|fs.ModeSetgid) != 0
	switch what := w.privateRole(e); {
	case what != "":
		w.log.Infof("leaving out %q: it is %s", e.path, what)
		return nil
	case mode&fs.ModeSocket != 0:
		w.log.Warnf("leaving out %q: an archive cannot hold a socket", e.path)
		return nil
	case setsID && w.owner.chosen:
		w.log.Warnf("%q is setuid or setgid, and will belong to %s", e.path, w.options.Owner)
	case setsID && !w.owner.keep:
		w.log.Warnf("%q is setuid or setgid, and without --keep-owner it will belong to root", e.path)
	}
	w.entries = append(w.entries, e)
	switch {
	case !e.info.IsDir():
		return context.Cause(ctx)
	case e.member != nil:
		return w.addMembers(ctx, e)
	default:
		return w.addFromDisk(ctx, e)
	}
}

func (w *walker) addFromDisk(ctx context.Context, dir entry) error {
	children, err := w.dirs.list(dir)
	if err != nil {
		return err
	}
	for _, child := range children {
		e := entry{path: path.Join(dir.path, child.Name()), depth: dir.depth + 1}
		if w.excludes.Excluded(e.path, child.IsDir()) {
			continue
		}
		e.diskPath = dir.diskPath + "/" + child.Name()
		e.info, err = child.Info()
		if err == nil {
			err = w.add(ctx, e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) addMembers(ctx context.Context, dir entry) error {
	for _, name := range dir.member.names() {
		m := dir.member.children[name]
		e := entry{path: path.Join(dir.path, name), depth: dir.depth + 1, info: m.header.FileInfo(), member: m}
		if w.excludes.Excluded(e.path, m.isDir()) {
			continue
		}
		if err := w.add(ctx, e); err != nil {
			return err
		}
	}
	return nil
}
