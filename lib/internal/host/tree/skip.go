package tree

import (
	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/archive"
	"github.com/stretcher/stretcher/lib/internal/archive/varint"
	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

// An entry in a run of gzip members that the last release had too is loaded
// like any other, under this release's rules. Only its content goes unread, and
// only while the file that was given that content still has the same stamp.

// stamp is what no write to a file can leave as it was. The zero stamp fits no file with content.
type stamp struct {
	size, mtime, ctime int64
	inode              uint64
}

func stampOf(info dirfd.Info) stamp {
	return stamp{size: info.Size, mtime: info.Mtime, ctime: info.Ctime, inode: info.Inode}
}

// precedent is what a receipt tells of the last release, whichever that was.
type precedent struct {
	runs   archive.Runs
	stamps []stamp // of the files made of its entries, in the archive's order
}

// openArchive has the runs noted if they can go into a receipt.
func (l *loader) openArchive() *archive.Reader {
	switch {
	case l.spec.Whole:
		return l.spec.Archive.Open()
	case l.root.staged || l.own.copyAll: // all content is needed, and is quickest read in parallel
		return l.spec.Archive.OpenKnowing(nil)
	default:
		return l.spec.Archive.OpenKnowing(l.last.runs)
	}
}

// stands reports whether dest has the content of n, which was this entry of the last release.
func (l *loader) stands(n *node, earlier int64) bool {
	if earlier < 1 || earlier > int64(len(l.last.stamps)) || n.kind() != unix.S_IFREG || n.size == 0 || n.parent.staged {
		return false
	}
	info, err := l.own.statLive(n)
	if err != nil || stampOf(info) != l.last.stamps[earlier-1] || !l.own.adjustable(n, info) {
		return false
	}
	n.found = info
	return true
}

func (e *encoder) stamp(s stamp) { e.number(s.size, s.mtime, s.ctime, int64(s.inode)) }

func readStamp(d *varint.Reader) stamp {
	return stamp{size: d.Number(), mtime: d.Number(), ctime: d.Number(), inode: uint64(d.Number())}
}

func (e *encoder) precedent(runs archive.Runs, made []*node) {
	if *e = varint.AppendText(*e, runs); len(runs) == 0 {
		made = nil
	}
	e.number(int64(len(made)))
	for _, n := range made {
		if n == nil || n.excluded {
			e.stamp(stamp{})
		} else {
			e.stamp(stampOf(n.found))
		}
	}
}

func readPrecedent(d *varint.Reader) precedent {
	last := precedent{runs: d.Bytes()}
	last.stamps = make([]stamp, min(max(d.Number(), 0), int64(len(*d))))
	for i := range last.stamps {
		last.stamps[i] = readStamp(d)
	}
	return last
}
