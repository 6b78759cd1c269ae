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

// sharedPath is an entry of the manifest's shared, and what there is to fill it with.
type sharedPath struct {
	at      string
	exists  bool
	makeDir bool // it must be a directory, and nothing else will make it one
	move    move // zero unless the live release has the path for itself
}

// links are relative, so that dest can be moved or mounted elsewhere.
func (d Dest) links(shared []string) map[string]string {
	inPlace := tree.Resolve(d.join("releases")) == filepath.Join(tree.Resolve(d.Path), "releases")
	links := map[string]string{}
	for _, at := range shared {
		at = strings.TrimSuffix(at, "/")
		links[at] = relativeLink(at)
		if !inPlace { // ".." would not lead back
			links[at] = d.join("shared", at)
		}
	}
	return links
}

func relativeLink(at string) string {
	return strings.Repeat("../", 2+strings.Count(at, "/")) + "shared/" + at
}

// Relink repairs the relative links of a release that has been moved out of dest since it was made.
func (d Dest) Relink(link string, shared []string) error {
	c := &carrier{Dest: d}
	for _, entry := range shared {
		at := strings.TrimSuffix(entry, "/")
		from, release, err := c.source(move{Link: link, At: at})
		if err != nil {
			continue
		}
		text, _ := from.dir.Readlink(from.name)
		if want := c.linkIn(release, at); text == relativeLink(at) && text != want {
			removeLink(place{from.dir, partName})
			err = from.dir.Symlink(want, partName)
			if err == nil {
				err = from.dir.Rename(partName, from.dir, from.name)
			}
		}
		from.dir.Close()
		if err != nil {
			return fmt.Errorf("repair the link %s: %w", filepath.Join(release, at), err)
		}
	}
	return nil
}

// survey finds out, without writing, whether every shared path can be provided.
func (c *carrier) survey(p *tree.Pending, shared []string) ([]sharedPath, error) {
	var paths []sharedPath
	for _, entry := range shared {
		at, wantDir := strings.CutSuffix(entry, "/")
		path := c.join("shared", at)
		info, err := os.Stat(path)
		_, linkErr := os.Lstat(path)
		m, original := c.original(at)
		if wantDir && m.At != "" && !original.IsDir() && err != nil {
			return nil, hint.With(fmt.Errorf("shared: %s is a file in the live release, not a directory", at),
				"write it without the slash, or move that file away")
		}
		s := sharedPath{at: at, exists: err == nil, move: m}
		switch isDir, isFile := p.Displaced(at); {
		case err == nil && wantDir && !info.IsDir():
			return nil, fmt.Errorf("shared: %s is not a directory", path)
		case err == nil:
		case linkErr == nil || !errors.Is(err, unix.ENOENT):
			return nil, fmt.Errorf("shared: %w", err)
		case m.At != "":
		case isFile && wantDir:
			return nil, hint.With(fmt.Errorf("shared: %s is a file in the archive, not a directory", at),
				"write it without the slash")
		case isDir || isFile:
		case wantDir:
			s.makeDir = true
		default:
			err := fmt.Errorf("shared: %s is neither in the archive (after excludes) nor at %s", at, path)
			return nil, hint.With(err, "create it there, or write %s/ if it is a directory", at)
		}
		if _, err := c.locateShared(at); err != nil && (!s.exists || m.At != "") {
			return nil, fmt.Errorf("shared: %w", err)
		}
		paths = append(paths, s)
	}
	return paths, nil
}

// provide fills a shared path: first from the live release, and then from seed, which is the archive's entry or "".
func (c *carrier) provide(s sharedPath, seed string, umask uint32) error {
	live := filepath.Join(c.Current(), s.at)
	if s.move.At != "" {
		c.infof("carrying %s over from the live release to shared/", s.at)
		if err := c.carry(s.move, false); err != nil {
			return errCarry(s.move, err)
		}
	} else if _, err := os.Stat(live); err == nil && tree.Resolve(live) != tree.Resolve(c.join("shared", s.at)) {
		c.warnf("the live release has %s at %s, which is not carried over to shared/", s.at, tree.Resolve(live))
	}
	if s.makeDir {
		to, err := c.openShared(s.at)
		if err != nil {
			return fmt.Errorf("shared: %w", err)
		}
		defer to.dir.Close()
		dir, err := c.mkdirShared(to.dir, to.name)
		if err != nil {
			return fmt.Errorf("shared: create %s: %w", c.join("shared", s.at), err)
		}
		dir.Close()
	}
	info, _ := dirfd.Cwd.Lstat(seed)
	if !info.IsDir() && info.Type() != unix.S_IFREG {
		if seed != "" && s.makeDir {
			c.infof("left out the archive's %s, which is neither a file nor a directory", s.at)
		}
		return nil
	}
	err := c.seed(s.at, seed, umask)
	if err != nil && s.exists && c.ctx.Err() == nil && !errors.Is(err, unix.ENOSPC) {
		c.warnf("left out what the archive has in %s: %v", s.at, err) // shared/ may well be read-only to this user
	} else if err != nil {
		return fmt.Errorf("shared: %w", err)
	}
	return nil
}

func (c *carrier) seed(at, seed string, umask uint32) error {
	to, err := c.openShared(at)
	if err != nil {
		return err
	}
	defer to.dir.Close()
	_, missing := to.stat()
	merger := &merge{Dest: c.Dest, ctx: c.ctx, phase: seeding, umask: umask}
	err = merger.entry(place{dirfd.Cwd, seed}, to, at)
	if len(merger.clashes) > 0 {
		c.infof("left out the archive's %s, as shared/ has another version", some(merger.clashes))
	}
	if err != nil || missing == nil {
		return err
	}
	return c.sync(to.dir.Self())
}

// Additions lists what the archive would add to the shared directories that exist. It reads the archive once more.
func (d Dest) Additions(ctx context.Context, spec tree.Spec, shared []string) ([]tree.Change, error) {
	for _, entry := range shared {
		if info, err := os.Stat(d.join("shared", entry)); err == nil && info.IsDir() {
			spec.Only = append(spec.Only, strings.TrimSuffix(entry, "/"))
		}
	}
	if spec.Only == nil {
		return nil, nil
	}
	spec.Dest, spec.Whole, spec.DryRun, spec.Guarded = d.Dir("new"), true, true, nil
	p, err := tree.Stage(ctx, spec)
	if err != nil {
		return nil, err
	}
	var changes []tree.Change
	for _, change := range p.Report().Changes {
		_, err := os.Lstat(d.join("shared", change.Path))
		if _, live := os.Lstat(filepath.Join(d.Current(), change.Path)); errors.Is(err, unix.ENOENT) && live != nil {
			changes = append(changes, sharedAddition(change.Path))
		}
	}
	return changes, nil
}

func sharedAddition(at string) tree.Change {
	return tree.Change{Action: tree.Add, Path: "../../shared/" + at}
}
