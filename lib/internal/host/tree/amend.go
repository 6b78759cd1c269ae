package tree

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// Amendment is what a release directory needs beyond the archive.
type Amendment struct {
	// Links are as Spec.Links, but what the archive has at their paths is set aside, not dropped.
	Links map[string]string
	// Setgid gives the directories the group of Spec.User and the setgid bit, unless that could lock someone out.
	Setgid bool
}

// Amend changes a whole tree or a dry run after Stage. For each link that has displaced something,
// it returns the path where that stays until Commit or Discard.
func (p *Pending) Amend(ctx context.Context, a Amendment) (aside map[string]string, err error) {
	if len(a.Links) == 0 && !a.Setgid {
		return nil, nil
	}
	if len(a.Links) > 0 {
		aside, err = p.linkOver(ctx, a.Links)
		if err != nil {
			return nil, err
		}
	}
	if a.Setgid {
		p.root.walk(p.passOnGroup)
	}
	if err := p.makePlan(); err != nil || p.spec.DryRun {
		return nil, err
	}
	return aside, p.finishStaging()
}

func (p *Pending) passOnGroup(n *node) {
	group := p.spec.User.GID
	public := n.mode&0o005 == 0o005
	if n.dir != nil && (public || n.gid == group || n == p.root && n.gid == 0) {
		n.gid, n.mode = group, n.mode|unix.S_ISGID
	}
}

func (p *Pending) linkOver(ctx context.Context, links map[string]string) (map[string]string, error) {
	state := &attemptState{Pending: p, ctx: ctx}
	l := &loader{Pending: p, ctx: ctx, writer: state.newWriter()}
	defer l.writer.close()
	aside := map[string]string{}
	for i, at := range slices.Sorted(maps.Keys(links)) {
		n := p.lookUp(at)
		if n == nil || n.excluded {
			continue
		}
		path := filepath.Join(p.root.parent.dir.stagingDir.path(), "aside-"+strconv.Itoa(i))
		dir, name, err := l.writer.locate(n)
		if err == nil {
			err = os.NewSyscallError("rename", unix.Renameat(int(dir), name, unix.AT_FDCWD, path))
		}
		if err != nil {
			return nil, p.fail("stage", at, err)
		}
		aside[at] = path
	}
	p.spec.Links = links
	return aside, l.addSpecLinks()
}
