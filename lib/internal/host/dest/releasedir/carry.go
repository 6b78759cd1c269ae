package releasedir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
)

// A path that has become shared is carried over from the live release in four steps. The
// original is whole until the last, so a crash loses nothing, and each step can be repeated.
//
//  1. Build mirrors it into shared/, where the pre hooks find it.
//  2. Carry mirrors it again, and exchanges it for a link. Both releases now use the same files.
//  3. Carry merges what was written just before that exchange.
//  4. Settle merges what was written through open files since, and removes the original.

// asidePrefix starts the name of an original that a link has replaced.
const asidePrefix = ".stretcher-carried-"

// carrier works on shared/ for one step of a deploy.
type carrier struct {
	Dest
	ctx     context.Context
	shared  string // the real path
	barred  error  // why nothing may be written there; paths that exist can still be linked to
	journal *journal
	clashes []string
	owner   *tree.Owner // of the directories that it makes, or nil
}

func (d Dest) newCarrier(ctx context.Context) *carrier {
	shared, err := d.locate("shared")
	if err != nil {
		return &carrier{Dest: d, ctx: ctx, barred: err, journal: new(journal)}
	}
	j := readJournal(shared)
	d.Memory.recall(j)
	return &carrier{Dest: d, ctx: ctx, shared: shared, journal: j}
}

// locateShared returns the real path of a shared path, if it may be written to.
func (c *carrier) locateShared(at string) (string, error) {
	if c.barred != nil {
		return "", c.barred
	}
	return resolve(c.shared, at)
}

func (c *carrier) close() {
	c.journal.close()
	if len(c.clashes) > 0 {
		slices.Sort(c.clashes)
		c.warnf("shared/ has another version of %s; the earlier release's is saved in %s",
			some(slices.Compact(c.clashes)), c.join("shared", keptName))
	}
}

// source opens the directory in which a move's path is. The caller closes it.
// It fails with ENOENT if that is gone, or if a symlink leads out of the release.
func (c *carrier) source(m move) (from place, release string, err error) {
	home, err := c.locate("")
	if err == nil {
		release, err = c.locateFrom(home, m.Link)
	}
	if err != nil {
		return place{}, "", err
	}
	parent := tree.Resolve(filepath.Dir(filepath.Join(release, m.At)))
	if !strings.HasPrefix(parent+"/", release+"/") {
		return place{}, "", unix.ENOENT
	}
	dir, err := c.openReal(parent, false)
	return place{dir, filepath.Base(m.At)}, release, err
}

// original returns the move of a path that the live release has for itself, and what is there.
func (c *carrier) original(at string) (move, dirfd.Info) {
	link, err := os.Readlink(c.Current())
	path := filepath.Join(c.Current(), at)
	info, _ := dirfd.Cwd.Lstat(path)
	inside := strings.HasPrefix(tree.Resolve(path), tree.Resolve(c.Current())+"/")
	isShared := tree.Resolve(path) == tree.Resolve(c.join("shared", at))
	if err != nil || !inside || isShared || !info.IsDir() && info.Type() != unix.S_IFREG {
		return move{}, dirfd.Info{}
	}
	return move{Link: link, At: at}, info
}

// openShared opens the directory that holds a shared path, or that holds what it links to.
func (c *carrier) openShared(at string) (place, error) {
	path, err := c.locateShared(at)
	if err != nil {
		return place{}, err
	}
	dir, err := c.openParent(filepath.Dir(path))
	return place{dir, filepath.Base(path)}, err
}

// merge reports whether shared/ now stands for from. It does not if it has something else at the path itself.
func (c *carrier) merge(m move, from place, step phase) (taken bool, err error) {
	to, err := c.openShared(m.At)
	if err != nil {
		return false, err
	}
	defer to.dir.Close()
	c.journal.scope = m.Link
	kept := filepath.Join(c.shared, keptName, filepath.Base(tree.Resolve(c.target(m.Link))))
	merger := &merge{Dest: c.Dest, ctx: c.ctx, phase: step, journal: c.journal, kept: kept}
	err = merger.entry(from, to, m.At)
	c.clashes = append(c.clashes, merger.clashes...)
	if err == nil {
		err = c.sync(to.dir.Self())
	}
	return !slices.Contains(merger.clashes, m.At), err
}

// carry takes step 1, or with exchange steps 2 and 3.
func (c *carrier) carry(m move, exchange bool) error {
	from, release, err := c.source(m)
	if err != nil {
		return err
	}
	defer from.dir.Close()
	if c.barred != nil {
		return c.barred
	}
	if _, err := c.makeDir("shared"); err != nil {
		return err
	}
	if err := c.journal.begin(m, !c.NoFsync); err != nil {
		return err
	}
	taken, err := c.merge(m, from, mirroring)
	if err != nil || !taken || !exchange {
		return err
	}
	if err := c.exchange(from, c.linkIn(release, m.At)); err != nil {
		c.warnf("%s stays a copy of shared/%s, as no link can take its place: %v",
			filepath.Join(release, m.At), m.At, err)
		return nil
	}
	return c.drain(m, from, draining)
}

// linkIn returns the text of the link to a shared path, for a release that exists.
func (c *carrier) linkIn(release, at string) string {
	text := c.links([]string{at})[at]
	parent := tree.Resolve(filepath.Dir(filepath.Join(release, at)))
	if filepath.Join(parent, text) != filepath.Join(tree.Resolve(c.Path), "shared", at) {
		return c.join("shared", at)
	}
	return text
}

func (c *carrier) exchange(from place, link string) error {
	aside := asidePrefix + from.name
	removeLink(place{from.dir, aside})
	if err := from.dir.Symlink(link, aside); err != nil {
		return err
	}
	err := from.dir.Exchange(aside, from.dir, from.name)
	if errors.Is(err, errors.ErrUnsupported) {
		err = from.dir.RenameNew(from.name, from.dir, aside+".old")
		if err == nil {
			err = from.dir.Rename(aside, from.dir, from.name)
		}
	}
	if err != nil {
		finishExchange(from)
		return err
	}
	return c.sync(from.dir.Self())
}

// finishExchange clears up after one that was cut short. Without an atomic exchange, the path may be missing.
func finishExchange(from place) {
	link := place{from.dir, asidePrefix + from.name}
	if info, _ := link.stat(); info.Type() == unix.S_IFLNK {
		_ = link.dir.RenameNew(link.name, from.dir, from.name)
		removeLink(link)
	}
}

func removeLink(p place) {
	if info, _ := p.stat(); info.Type() == unix.S_IFLNK {
		_ = p.dir.Remove(p.name, false)
	}
}

// asides are the names that exchange may have given to an original.
func asides(from place) []place {
	return []place{{from.dir, asidePrefix + from.name}, {from.dir, asidePrefix + from.name + ".old"}}
}

func (c *carrier) drain(m move, from place, step phase) error {
	finishExchange(from)
	for _, aside := range asides(from) {
		if _, err := aside.stat(); err != nil {
			continue
		}
		if _, err := c.merge(m, aside, step); err != nil {
			return err
		}
	}
	return nil
}

// Carry makes the live release use shared/ for those paths that it has for itself. It comes just before Switch.
func (d Dest) Carry(shared []string) error {
	if len(shared) == 0 {
		return nil
	}
	c := d.newCarrier(context.Background())
	defer c.close()
	for _, entry := range shared {
		if m, _ := c.original(strings.TrimSuffix(entry, "/")); m.At != "" {
			if err := c.carry(m, true); err != nil {
				return errCarry(m, err)
			}
		}
	}
	return nil
}

func errCarry(m move, err error) error {
	return fmt.Errorf("shared: carry %s over from %s: %w", m.At, m.Link, err)
}

// Settle merges what services have written to the originals since they were carried over.
// With final, no service uses them any more, and they are removed.
func (d Dest) Settle(final bool) error {
	if _, err := os.Lstat(d.join("shared", journalName)); err != nil {
		return nil
	}
	c := d.newCarrier(context.Background())
	if c.barred != nil {
		return fmt.Errorf("shared: %w", c.barred)
	}
	defer c.close()
	if c.journal.foreign && len(c.journal.moves) == 0 {
		c.warnf("ignoring %s, which other users can write to; look for unmerged files in %s* in the releases",
			c.journal.path, asidePrefix)
	}
	if err := c.journal.renew(!c.NoFsync); err != nil {
		return fmt.Errorf("shared: %w", err)
	}
	for _, m := range c.journal.moves {
		if err := c.settle(m, final); err != nil {
			return errCarry(m, err)
		}
	}
	if !final {
		return nil
	}
	return os.Remove(c.journal.path)
}

func (c *carrier) settle(m move, final bool) error {
	if _, err := os.Stat(c.target(m.Link)); errors.Is(err, unix.ENOENT) {
		return nil
	}
	from, _, err := c.source(m)
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	defer from.dir.Close()
	if err := c.drain(m, from, late); err != nil || !final {
		return err
	}
	if info, err := from.stat(); err == nil && info.Type() != unix.S_IFLNK { // no link has taken its place
		if _, err := c.merge(m, from, late); err != nil {
			return err
		}
	}
	for _, aside := range asides(from) {
		if err := aside.dir.RemoveAll(aside.name); err != nil {
			c.warnf("remove %s from %s: %v", aside.name, m.Link, err)
		}
	}
	return nil
}
