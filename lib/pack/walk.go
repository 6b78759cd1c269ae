package pack

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/release/exclude"
)

// entry is one thing to pack.
type entry struct {
	path     string // from the top, which is ""
	diskPath string // on this machine
	depth    int    // 0 for the top
	info     fs.FileInfo
}

func (e entry) size() int64 {
	if !e.info.Mode().IsRegular() {
		return 0
	}
	return e.info.Size()
}

// private is a file or directory that st-pack itself uses, and that must stay out of the archive.
type private struct {
	what string
	info fs.FileInfo
}

type walker struct {
	log       *logging.Logger
	excludes  *exclude.Filter
	private   []private
	keepOwner bool
	entries   []entry
	dirs      openDirs
}

// walk lists the tree depth first, each directory in the order of its names' bytes.
func (k *packer) walk(ctx context.Context, out *output) ([]entry, error) {
	w := &walker{log: k.log, excludes: k.excludes, keepOwner: k.options.KeepOwner}
	for _, own := range [][2]string{
		{"the output directory", out.dir}, {"the cache directory", out.cache},
		{"the directory of --to", k.stored.localPath()}, {"the secret key", k.options.SecretKey},
	} {
		if info, err := os.Stat(own[1]); err == nil {
			w.private = append(w.private, private{own[0], info})
		}
	}
	defer w.dirs.closeFrom(0)
	if err := w.top(ctx, k.options.Dir); err != nil {
		return nil, fmt.Errorf("pack %s: %w", k.options.Dir, err)
	}
	return w.entries, nil
}

func (w *walker) top(ctx context.Context, dir string) error {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	} else if !info.IsDir() {
		return errors.New("not a directory")
	} else if what := w.privateRole(info); what != "" {
		return hint.With(errors.New("it is also "+what), "keep the files to deploy in a directory of their own")
	}
	if err := w.add(ctx, entry{diskPath: dir, info: info}); err != nil {
		return err
	}
	if !slices.ContainsFunc(w.entries, func(e entry) bool { return !e.info.IsDir() }) { // hosts refuse such an archive
		return hint.With(errors.New("there is nothing to pack, and an empty release would empty dest"),
			"check the directory and --exclude")
	}
	return nil
}

// privateRole says what st-pack uses a file for, or "" if it is not private.
func (w *walker) privateRole(info fs.FileInfo) (what string) {
	if i := slices.IndexFunc(w.private, func(p private) bool { return os.SameFile(p.info, info) }); i >= 0 {
		return w.private[i].what
	}
	return ""
}

func (w *walker) add(ctx context.Context, e entry) error {
	switch mode, what := e.info.Mode(), w.privateRole(e.info); {
	case what != "":
		w.log.Infof("leaving out %q: it is %s", e.path, what)
		return nil
	case mode&fs.ModeSocket != 0:
		w.log.Warnf("leaving out %q: an archive cannot hold a socket", e.path)
		return nil
	case mode.IsRegular() && mode&(fs.ModeSetuid|fs.ModeSetgid) != 0 && !w.keepOwner:
		w.log.Warnf("%q is setuid or setgid, and without --keep-owner it will belong to root", e.path)
	}
	w.entries = append(w.entries, e)
	if !e.info.IsDir() {
		return context.Cause(ctx)
	}
	children, err := w.dirs.list(e)
	if err != nil {
		return err
	}
	for _, child := range children {
		name := strings.TrimPrefix(e.path+"/"+child.Name(), "/")
		if w.excludes.Excluded(name, child.IsDir()) {
			continue
		}
		info, err := child.Info()
		if err == nil {
			err = w.add(ctx, entry{name, e.diskPath + "/" + child.Name(), e.depth + 1, info})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
