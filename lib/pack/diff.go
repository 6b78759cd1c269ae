package pack

import (
	"archive/tar"
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/stretcher/stretcher/lib/internal/archive/index"
	"github.com/stretcher/stretcher/lib/internal/command/escape"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
)

// addOrUpdate marks a path that is new or changed, where the previous index cannot tell which.
const addOrUpdate tree.Action = '?'

// printDiff says what changes against the previous release, if --diff asks for it. Paths are listed
// as st-apply lists them.
func (k *packer) printDiff(base previous, text []byte, times *index.Times) {
	if !k.options.Diff {
		return
	}
	if base.text == nil {
		k.log.Infof("this is a first release, so everything is new:")
	} else {
		k.log.Infof("changes against release %s:", manifest.Release(base.text))
	}
	out := bufio.NewWriter(k.log.Output("changes"))
	files := diffFiles(out, base, times)
	_ = out.Flush() // the log ignores write errors
	k.log.Infof("files: %s", files)

	changes, hooks := manifest.Compare(base.text, text), 0
	for _, change := range changes {
		_, _ = fmt.Fprintln(out, "manifest:", escape.Line(redact.Text(change.String())))
		if change.IsHook() {
			hooks++
		}
	}
	_ = out.Flush()
	switch {
	case len(changes) == 0:
		k.log.Infof("manifest: no changes besides src and checksum")
	case len(changes) == 1:
		k.log.Infof("manifest: 1 change, %d to hooks", hooks)
	default:
		k.log.Infof("manifest: %d changes, %d to hooks", len(changes), hooks)
	}
}

// diffFiles lists the paths that change, and returns the totals. Like st-apply's, those leave out directories.
func diffFiles(out io.Writer, base previous, times *index.Times) (totals string) {
	entries, _ := times.Entries() // they come from the archive, so this cannot fail
	d := &fileDiff{out: out, base: cmp.Or(base.times, new(index.Times)), counts: map[tree.Action]int{}}
	var before []index.Entry
	if base.text != nil && base.times == nil {
		return "not compared, since the previous release has no usable index"
	} else if base.text != nil {
		var err error
		before, err = base.times.Entries()
		if err != nil {
			return fmt.Sprintf("%s; %v, so removed paths, modes and owners cannot be shown", d.byIdentity(entries), err)
		}
	}
	d.byPath(before, entries)
	totals = fmt.Sprintf("%d added, %d changed, %d removed, %d unchanged; %s in all",
		d.counts[tree.Add], d.counts[tree.Update], d.counts[tree.Delete], d.unchanged, totalSize(entries))
	if base.text != nil {
		totals += ", " + totalSize(before) + " before"
	}
	return totals
}

type fileDiff struct {
	out       io.Writer
	base      *index.Times
	counts    map[tree.Action]int
	unchanged int
}

func (d *fileDiff) print(action tree.Action, e index.Entry, details ...string) {
	name := e.Path
	if e.Kind == tar.TypeDir {
		name = cmp.Or(name, ".") + "/"
	} else {
		d.counts[action]++
	}
	line := tree.Change{Action: action, Path: name}.String()
	if len(details) > 0 {
		line += " (" + escape.Line(strings.Join(details, ", ")) + ")"
	}
	_, _ = fmt.Fprintln(d.out, line)
}

func (d *fileDiff) byPath(before, after []index.Entry) {
	old, next := byPath(before), byPath(after)
	oldParents, nextParents := parents(before), parents(after)
	both := maps.Clone(old)
	maps.Copy(both, next)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		was, inOld := old[name]
		e, inNext := next[name]
		switch {
		case !inOld && e.Kind == tar.TypeDir && (name == "" || oldParents[name]): // a tar need not list directories
		case !inNext && was.Kind == tar.TypeDir && nextParents[name]:
		case !inOld:
			d.print(tree.Add, e)
		case !inNext:
			d.print(tree.Delete, was)
		case (was.Kind == tar.TypeDir) != (e.Kind == tar.TypeDir):
			d.print(tree.Delete, was)
			d.print(tree.Add, e)
		default:
			d.compare(was, e)
		}
	}
}

var kindNames = map[byte]string{
	tar.TypeReg: "file", tar.TypeSymlink: "symlink", tar.TypeFifo: "FIFO",
	tar.TypeChar: "character device", tar.TypeBlock: "block device",
}

// compare prints a path that both releases have, unless it differs in nothing but its mtime.
func (d *fileDiff) compare(was, e index.Entry) {
	_, sameContent := d.base.Of(e.ID)
	var details []string
	switch {
	case was.Kind != e.Kind:
		details = append(details, kindNames[was.Kind]+" -> "+kindNames[e.Kind])
	case was.Link != e.Link:
		details = append(details, fmt.Sprintf("target %q -> %q", was.Link, e.Link))
	}
	explained := sameContent || len(details) > 0
	if was.Mode != e.Mode && was.Kind == e.Kind && e.Kind != tar.TypeSymlink && e.Path != "" { // the top has dest_mode
		details = append(details, fmt.Sprintf("mode %04o -> %04o", was.Mode, e.Mode))
	}
	if was.Owner != e.Owner {
		details = append(details, "owner "+was.Owner+" -> "+e.Owner)
	}
	switch {
	case len(details) > 0 && !explained:
		d.print(tree.Update, e, append([]string{"content"}, details...)...)
	case len(details) > 0 || !sameContent:
		d.print(tree.Update, e, details...)
	case e.Kind != tar.TypeDir:
		d.unchanged++
	}
}

// byIdentity tells what it can from an index without paths. A directory has no content, so one with
// an unknown identity is new.
func (d *fileDiff) byIdentity(entries []index.Entry) (totals string) {
	kept := 0
	for _, e := range entries {
		switch _, same := d.base.Of(e.ID); {
		case same && e.Kind == tar.TypeDir:
			kept++
		case same:
			kept++
			d.unchanged++
		case e.Kind != tar.TypeDir:
			d.print(addOrUpdate, e)
		case e.Path != "":
			d.print(tree.Add, e)
		}
	}
	return fmt.Sprintf("%d added or changed (?), %d with the same content; the previous release had %d "+
		"that are changed or removed", d.counts[addOrUpdate], d.unchanged, d.base.Len()-kept)
}

func byPath(entries []index.Entry) map[string]index.Entry {
	found := make(map[string]index.Entry, len(entries))
	for _, e := range entries {
		found[e.Path] = e
	}
	return found
}

// parents returns the directories that hold entries.
func parents(entries []index.Entry) map[string]bool {
	found := map[string]bool{"": true, ".": true, "/": true}
	for _, e := range entries {
		for dir := path.Dir(e.Path); !found[dir]; dir = path.Dir(dir) {
			found[dir] = true
		}
	}
	return found
}

func totalSize(entries []index.Entry) string {
	var size uint64
	for _, e := range entries {
		size += uint64(e.Size)
	}
	return humanize.Bytes(size)
}
