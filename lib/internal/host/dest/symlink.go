package dest

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/host/dest/releasedir"
	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/job"
)

// symlink is the strategy in which each deploy has a directory, and a link says which one is live.
type symlink struct {
	archiveFile
	releases releasedir.Dest
	log      *logging.Logger
	manifest *job.Manifest
	id       string // ends the name of the release's directory

	name  string // of that directory, once it is built
	built tree.Report
}

func newSymlink(host Host, files archiveFile, rec *job.Record) *symlink {
	m, id := rec.Manifest, rec.Release
	if len(id) != 12 || strings.Trim(id, "0123456789abcdef") != "" { // a record made by hand
		id = m.Checksum[:12]
	}
	releases := releasedir.Dest{Path: m.Dest, NoFsync: host.NoFsync}
	return &symlink{archiveFile: files, releases: releases, log: host.Log, manifest: m, id: id}
}

// Stage needs nothing of the request: the data is in shared/, which no release replaces.
func (d *symlink) Stage(ctx context.Context, _ Request) error {
	if err := d.releases.Check(); err != nil {
		return err
	}
	return d.build(ctx, d.releases.NewName(d.id, time.Now()))
}

func (d *symlink) build(ctx context.Context, name string) (err error) {
	d.built, err = d.releases.Build(ctx, d.spec, name, d.manifest.Shared)
	if err == nil {
		d.name = name
	}
	return err
}

// Recheck leaves the release's content alone, since the pre hooks are there to work on it.
func (d *symlink) Recheck(ctx context.Context, _ bool) error {
	if err := d.releases.Check(); err != nil {
		return err
	}
	if _, err := os.Stat(d.releases.Dir(d.name)); err == nil {
		return nil
	}
	d.log.Infof("building the release again, as its directory is gone")
	return d.build(ctx, d.name)
}

func (d *symlink) Commit() (tree.Report, error) {
	d.built.Changes = nil // all is new, so a listing would say nothing
	d.setMode()
	return d.built, d.switchTo(d.name)
}

func (d *symlink) setMode() {
	mode := d.spec.Mode | 0o700 // the owner must be able to switch the link
	var info unix.Stat_t
	if unix.Stat(d.releases.Path, &info) != nil || uint64(info.Mode&0o7777) == uint64(mode) {
		return
	}
	if err := unix.Chmod(d.releases.Path, mode); err != nil {
		d.log.Warnf("set the mode of %s: %v", d.releases.Path, err)
	}
}

func (d *symlink) switchTo(name string) error {
	err := d.releases.Switch(name)
	if err == nil {
		d.log.Infof("switched current to releases/%s", name)
	}
	return err
}

func (d *symlink) Plan(ctx context.Context, r Request) (tree.Report, error) { return d.Compare(ctx, r) }

func (d *symlink) Compare(ctx context.Context, _ Request) (tree.Report, error) {
	if err := d.releases.Check(); err != nil {
		return tree.Report{}, err
	}
	return d.releases.Compare(ctx, d.spec, d.manifest.Shared)
}

func (d *symlink) Finish(succeeded bool) {
	if !succeeded {
		return
	}
	removed, err := d.releases.Promote(d.name, *d.manifest.Keep)
	for _, name := range removed {
		d.log.Infof("pruned releases/%s", name)
	}
	if err != nil {
		d.log.Warnf("prune: %v", err)
	}
}

func (d *symlink) Restore(_ context.Context, to state.Deploy) (Restoration, error) {
	if to.Manifest.SyncStrategy != job.Symlink {
		return Restoration{}, errOtherStrategy(to)
	}
	return Restoration{Dir: d.dir(to.Dir)}, d.switchTo(to.Dir)
}

func (d *symlink) HasFiles() bool     { return !blank(d.releases.Current()) }
func (d *symlink) Staged() Dir        { return d.dir(d.name) }
func (d *symlink) Protects() []string { return nil }

func (d *symlink) Live() Dir {
	target, err := filepath.EvalSymlinks(d.releases.Current())
	if err != nil {
		return Dir{}
	}
	return d.dir(filepath.Base(target))
}

func (d *symlink) dir(name string) Dir {
	if name == "" {
		return Dir{}
	}
	return Dir{Name: name, Path: d.releases.Dir(name), Link: d.releases.Current()}
}
