package releasedir

import (
	"os"
	"path/filepath"
	"slices"
)

// Link returns the text with which current points to a release directory.
func Link(name string) string { return filepath.Join("releases", name) }

// target returns the path that current leads to if it has this text.
func (d Dest) target(link string) string {
	if filepath.IsAbs(link) {
		return link
	}
	if !filepath.IsLocal(link) { // ".." starts from where dest really is
		home, _ := filepath.EvalSymlinks(d.Path)
		return filepath.Join(home, link)
	}
	return d.join(link)
}

// Find returns the directory that current leads to if it has this text, or "" if there is none.
// name is the directory's name in releases/, or "" if it is elsewhere.
func (d Dest) Find(link string) (name, path string) {
	resolved, err := filepath.EvalSymlinks(d.target(link))
	info, _ := os.Stat(resolved)
	if link == "" || err != nil || info == nil || !info.IsDir() {
		return "", ""
	}
	for _, name := range []string{filepath.Base(link), filepath.Base(resolved)} {
		if other, err := os.Stat(d.Dir(name)); err == nil && os.SameFile(info, other) {
			return name, d.Dir(name)
		}
	}
	return "", resolved
}

// Fallback returns the text of current to go back to if the next release fails. That is what is live,
// whoever made it so. If a failed deploy has left its release live, it is what was live before, or "".
func (d Dest) Fallback() string {
	l, _ := d.read()
	return d.fallback(l)
}

func (d Dest) fallback(l ledger) string {
	link, _ := os.Readlink(d.Current())
	name, path := d.Find(link)
	if path == "" || l.leftByFailure(name) {
		return l.Fallback
	}
	return link
}

// leftByFailure reports whether a release that is live has failed, and nobody has chosen it since.
func (l ledger) leftByFailure(name string) bool {
	i := slices.IndexFunc(l.Releases, func(e entry) bool { return e.Name == name })
	return i >= 0 && !l.Releases[i].Undone && !slices.ContainsFunc(l.Releases[i:], func(e entry) bool { return e.Good })
}

// Advance switches to a new release. It first writes down where to go back to, for the run after a crash.
func (d Dest) Advance(name string) error {
	l, err := d.read()
	if err != nil {
		return err
	}
	if fallback := d.fallback(l); fallback != l.Fallback {
		l.Fallback = fallback
		if err := d.write(l); err != nil {
			return err
		}
	}
	return d.Switch(name)
}

// Undone notes that a rollback has left a release. If it is live again later, someone has chosen it.
func (d Dest) Undone(name string) error { return d.amend(name, func(e *entry) { e.Undone = true }) }

// Approve marks a release as good, and prunes nothing.
func (d Dest) Approve(name string) error { return d.amend(name, func(e *entry) { e.Good = true }) }

func (d Dest) amend(name string, change func(*entry)) error {
	l, err := d.read()
	if err != nil {
		return err
	}
	for i, e := range l.Releases {
		if e.Name == name {
			change(&l.Releases[i])
		}
	}
	return d.write(l)
}
