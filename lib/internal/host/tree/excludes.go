package tree

import (
	"bytes"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
	"github.com/stretcher/stretcher/lib/internal/release/exclude"
)

// The exclude_from file applies to every entry, but may be the last one in the archive. So the archive
// is read with guessed rules, and the tree is corrected once the real ones are known.

const maxRuleFile = 1 << 20

func (p *Pending) ruleFile() string { return path.Clean("/" + p.spec.ExcludeFrom)[1:] }

func (p *Pending) setRules(text []byte) error {
	f, warnings, err := exclude.New(text, p.spec.Excludes)
	if err != nil {
		return fmt.Errorf("read the exclude rules: %w", err)
	}
	// The manifest's own patterns were warned of when it was read.
	_, known, _ := exclude.New(nil, p.spec.Excludes)
	p.rules, p.filter, p.warnings = text, f, warnings[:max(len(warnings)-len(known), 0)]
	return nil
}

// guessRules takes the rules that an earlier attempt found, or else those in dest.
func (p *Pending) guessRules() error {
	guess := p.rules
	if guess == nil && p.spec.ExcludeFrom != "" {
		live := filepath.Join(p.dest, p.ruleFile())
		if info, err := dirfd.Cwd.Lstat(live); err == nil && info.Type() == unix.S_IFREG {
			if f, err := dirfd.Cwd.Open(live); err == nil {
				guess, _ = io.ReadAll(io.NewSectionReader(f, 0, maxRuleFile))
				_ = f.Close()
			}
		}
	}
	if p.setRules(guess) == nil {
		return nil
	}
	return p.setRules(nil)
}

// captureRules saves the content of n if it is the exclude_from file, and returns a reader of the same
// content.
func (l *loader) captureRules(n *node, at string, body io.Reader) (io.Reader, error) {
	if l.spec.ExcludeFrom == "" || n.size > maxRuleFile || at != l.ruleFile() {
		return body, nil
	}
	text, err := io.ReadAll(body)
	l.ruleEntry, l.ruleText = n.entry, text
	return bytes.NewReader(text), err
}

// applyArchiveRules replaces the guess with the archive's rules.
func (l *loader) applyArchiveRules() error {
	if l.spec.ExcludeFrom == "" {
		return nil
	}
	n := l.follow(l.ruleFile())
	if n == nil || n.kind() != unix.S_IFREG {
		return hint.With(fmt.Errorf("exclude_from: the archive has no file %q", l.spec.ExcludeFrom),
			"give its path from the top of the archive")
	} else if n.size > maxRuleFile {
		return fmt.Errorf("exclude_from: %q is larger than the limit of %d MiB", l.spec.ExcludeFrom, maxRuleFile>>20)
	}
	if n.entry != l.ruleEntry {
		if err := l.reread(func(entry uint32, body io.Reader) (err error) {
			if entry == n.entry {
				l.ruleText, err = io.ReadAll(body)
			}
			return err
		}); err != nil {
			return err
		}
	}
	guessedRight := bytes.Equal(l.rules, l.ruleText)
	if err := l.setRules(l.ruleText); err != nil || guessedRight {
		return err
	}
	return l.refilter(l.root, "")
}

// refilter drops what the real rules exclude. If the guess excluded an entry that they do not, it
// returns errStale, so that staging starts again with the real rules.
func (l *loader) refilter(dir *node, at string) error {
	for name, n := range dir.dir.children {
		var err error
		switch excluded := l.excludes(n, join(at, name)); {
		case excluded:
			err = l.drop(n)
		case n.excluded:
			err = errStale
		case n.dir != nil:
			err = l.refilter(n, join(at, name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// follow returns the node that a path leads to through the archive's own symlinks, or nil.
func (p *Pending) follow(at string) *node {
	const maxLinks = 40
	n, rest := p.root, strings.Split(at, "/")
	for links := 0; len(rest) > 0; {
		name := rest[0]
		rest = rest[1:]
		switch {
		case n.dir == nil, name == ".." && n == p.root:
			return nil
		case name == "..":
			n = n.parent
		case name != "" && name != ".":
			next := n.dir.children[name]
			links++
			if next == nil || path.IsAbs(next.target) || next.target != "" && links > maxLinks {
				return nil
			} else if next.kind() == unix.S_IFLNK {
				rest = append(strings.Split(next.target, "/"), rest...)
			} else {
				n = next
			}
		}
	}
	return n
}

// spared reports whether Spec.Spare excludes a path, or a directory above it.
func (p *Pending) spared(at string, isDir bool) bool {
	if len(p.spec.Spare) == 0 || at == "" {
		return false
	}
	parent := at[:max(strings.LastIndexByte(at, '/'), 0)]
	above, known := p.sparedDirs[parent]
	if !known {
		above = p.spared(parent, true)
		p.sparedDirs[parent] = above
	}
	return above || slices.ContainsFunc(p.spec.Spare, func(f *exclude.Filter) bool { return f.Excluded(at, isDir) })
}
