package dest

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"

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

	name     string // of that directory, once it is built
	reused   bool   // an earlier deploy has built it
	built    tree.Report
	fallback string // the text of current before the switch, if that led to something to go back to
}

func newSymlink(host Host, files archiveFile, rec *job.Record) *symlink {
	m, id := rec.Manifest, rec.Release
	if len(id) != 12 || strings.Trim(id, "0123456789abcdef") != "" { // a record made by hand
		id = m.Checksum[:12]
	}
	releases := releasedir.Dest{
		Path: m.Dest, NoFsync: host.NoFsync, Log: host.Log, Memory: new(releasedir.Memory), ModeGiven: m.DestModeGiven,
	}
	return &symlink{archiveFile: files, releases: releases, log: host.Log, manifest: m, id: id}
}

// Stage has nothing to spare: the data is in shared/, which no release replaces.
func (d *symlink) Stage(ctx context.Context, r Request) error {
	if err := d.releases.Check(); err != nil {
		return err
	}
	if r.Reuse != "" {
		return d.reuse(ctx, r.Reuse)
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

// reuse accepts files that differ from the archive's, since the release's own hooks may have changed them.
func (d *symlink) reuse(ctx context.Context, name string) (err error) {
	d.built, err = d.releases.Reuse(ctx, d.spec, name, d.manifest.Shared)
	if err == nil {
		d.name, d.reused = name, true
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
	if err := d.releases.SetMode(d.spec); err != nil {
		d.log.Warnf("set the mode of %s: %v", d.releases.Path, err)
	}
	d.fallback = d.releases.Fallback()
	if err := d.releases.Carry(d.manifest.Shared); err != nil {
		return d.built, err
	}
	err := d.releases.Advance(d.name)
	if err != nil && d.reused { // there is no room for the ledger, which has this release as a good one
		err = d.releases.Switch(d.name)
	}
	if err == nil {
		d.log.Infof("switched current to releases/%s", d.name)
	}
	return d.built, err
}

func (d *symlink) Plan(ctx context.Context, r Request) (tree.Report, error) {
	report, err := d.Compare(ctx, r)
	if err != nil {
		return report, err
	}
	additions, err := d.releases.Additions(ctx, d.spec, d.manifest.Shared)
	report.Changes = append(report.Changes, additions...)
	return report, err
}

func (d *symlink) Compare(ctx context.Context, _ Request) (tree.Report, error) {
	if err := d.releases.Check(); err != nil {
		return tree.Report{}, err
	}
	return d.releases.Compare(ctx, d.spec, d.manifest.Shared)
}

func (d *symlink) Preview(ctx context.Context) (tree.Report, error) {
	releases := d.releases
	releases.Memory = new(releasedir.Memory) // the commit relies on what Stage has noted
	return releases.Compare(ctx, d.spec, d.manifest.Shared)
}

func (d *symlink) Finish(succeeded bool) {
	unsettled := d.releases.Settle(succeeded)
	d.log.Warn(unsettled)
	if !succeeded {
		return
	}
	if unsettled != nil {
		d.log.Warnf("no release is pruned, as one may still hold data")
		d.log.Warn(d.releases.Approve(d.name))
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

// Restore takes a deploy without a manifest for the one in the directory that Replaced has named.
func (d *symlink) Restore(_ context.Context, to state.Deploy) (Restoration, error) {
	link, shared := d.fallback, d.manifest.Shared
	if to.Manifest != nil {
		if to.Manifest.SyncStrategy != job.Symlink {
			return Restoration{}, errOtherStrategy(to)
		}
		link, shared = releasedir.Link(to.Dir), to.Manifest.Shared
	}
	d.log.Warn(d.releases.Relink(link, append(slices.Clone(shared), d.manifest.Shared...)))
	if err := d.releases.Point(link); err != nil {
		return Restoration{}, err
	}
	d.log.Infof("switched current to %s", link)
	d.log.Warn(d.releases.Undone(d.name))
	return Restoration{Dir: d.find(link)}, nil
}

func (d *symlink) HasFiles() bool     { return !blank(d.releases.Current()) }
func (d *symlink) Staged() Dir        { return d.dir(d.name) }
func (d *symlink) Protects() []string { return nil }

func (d *symlink) Live() Dir {
	link, _ := os.Readlink(d.releases.Current())
	return d.find(link)
}

// find returns a Dir without a name for a directory outside releases/.
func (d *symlink) find(link string) Dir {
	name, path := d.releases.Find(link)
	if path == "" {
		return Dir{}
	}
	return Dir{Name: name, Path: path, Link: d.releases.Current()}
}

func (d *symlink) dir(name string) Dir {
	if name == "" {
		return Dir{}
	}
	return Dir{Name: name, Path: d.releases.Dir(name), Link: d.releases.Current()}
}

func (d *symlink) Unpacked(context.Context) (string, error) { return d.Staged().Path, nil }
