package releasedir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
)

// Build makes a release directory whole, with its shared paths in place.
// An archive that cannot be deployed leaves dest as it was.
func (d Dest) Build(ctx context.Context, spec tree.Spec, name string, shared []string) (tree.Report, error) {
	release := spec
	release.Dest, release.Home, release.Whole, release.Links = d.Dir(name), d.Path, true, d.links(shared)
	p, err := tree.Stage(ctx, release)
	if err != nil {
		return tree.Report{}, err
	}
	defer func() { _ = p.Discard() }() // the next run removes what stays

	seeds, dirs, err := d.missing(p, shared)
	if err == nil {
		err = d.Add(name)
	}
	if err == nil {
		err = d.seed(ctx, spec, seeds, dirs)
	}
	if err == nil {
		err = p.Commit()
	}
	return p.Report(), err
}

// Compare says how the live release differs from the one that Build would make.
func (d Dest) Compare(ctx context.Context, spec tree.Spec, shared []string) (tree.Report, error) {
	spec.Dest, spec.Links, spec.DryRun = d.Current(), d.links(shared), true
	p, err := tree.Stage(ctx, spec)
	if err != nil {
		return tree.Report{}, err
	}
	report := p.Report()
	seeds, dirs, err := d.missing(p, shared)
	for _, at := range append(seeds, dirs...) {
		report.Changes = append(report.Changes, tree.Change{Action: tree.Add, Path: "../../shared/" + at})
	}
	return report, err
}

// links are relative, so that dest can be moved or mounted elsewhere.
func (d Dest) links(shared []string) map[string]string {
	releases := d.join("releases")
	top := filepath.Join("..", "..", "shared")
	if tree.Resolve(releases) != filepath.Join(tree.Resolve(d.Path), "releases") {
		top = d.join("shared") // ".." would not lead back
	}
	links := map[string]string{}
	for _, at := range shared {
		at = strings.TrimSuffix(at, "/")
		up := ""
		if !filepath.IsAbs(top) {
			up = strings.Repeat("../", strings.Count(at, "/"))
		}
		links[at] = up + filepath.Join(top, at)
	}
	return links
}

// missing sorts the shared paths that do not exist into those that the archive
// can seed and the directories that must be made.
func (d Dest) missing(p *tree.Pending, shared []string) (seeds, dirs []string, err error) {
	for _, entry := range shared {
		at, wantDir := strings.CutSuffix(entry, "/")
		path := d.join("shared", at)
		info, err := os.Stat(path)
		_, linkErr := os.Lstat(path)
		switch isDir, isFile := p.Displaced(at); {
		case err == nil && wantDir && !info.IsDir():
			return nil, nil, fmt.Errorf("shared: %s is not a directory", path)
		case err == nil:
		case linkErr == nil || !errors.Is(err, unix.ENOENT):
			return nil, nil, fmt.Errorf("shared: %w", err)
		case isFile && wantDir:
			return nil, nil, hint.With(fmt.Errorf("shared: %s is a file in the archive, not a directory", at),
				"write it without the slash")
		case isDir || isFile:
			seeds = append(seeds, at)
		case wantDir:
			dirs = append(dirs, at)
		default:
			err := fmt.Errorf("shared: %s is neither in the archive (after excludes) nor at %s", at, path)
			return nil, nil, hint.With(err, "create it there, or write %s/ if it is a directory", at)
		}
	}
	return seeds, dirs, nil
}

func (d Dest) seed(ctx context.Context, spec tree.Spec, seeds, dirs []string) error {
	if len(seeds)+len(dirs) == 0 {
		return nil
	}
	spec.Dest, spec.Only, spec.Guarded = d.join("shared"), seeds, nil
	if err := makeDir(spec.Dest); err != nil {
		return fmt.Errorf("shared: %w", err)
	}
	if len(seeds) > 0 {
		if _, err := tree.Clean(tree.Resolve(spec.Dest)); err != nil {
			return err
		}
		p, err := tree.Stage(ctx, spec)
		if err != nil {
			return fmt.Errorf("shared: %w", err)
		}
		defer func() { _ = p.Discard() }()
		if err := p.Commit(); err != nil {
			return fmt.Errorf("shared: %w", err)
		}
	}
	for _, at := range dirs {
		if err := d.mkdirAll(spec.Dest, at); err != nil {
			return fmt.Errorf("shared: create %s: %w", filepath.Join(spec.Dest, at), err)
		}
	}
	return nil
}

// mkdirAll follows no symlink below top: the service writes there, and this may be root.
func (d Dest) mkdirAll(top, at string) error {
	dir, err := dirfd.Cwd.OpenDir(top + "/.")
	for name := range strings.SplitSeq(at, "/") {
		if err != nil {
			return err
		}
		parent := dir
		err = parent.Mkdir(name, 0o755)
		made := err == nil
		if made && !d.NoFsync {
			err = parent.Self().Sync()
		}
		if err == nil || errors.Is(err, unix.EEXIST) {
			dir, err = parent.OpenDir(name)
		}
		if err == nil && made {
			info, _ := dir.Self().Stat()
			err = dir.Self().Chmod(info.Mode | 0o755) // whatever the umask
		}
		parent.Close()
	}
	if err == nil {
		dir.Close()
	}
	return err
}
