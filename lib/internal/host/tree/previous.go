package tree

import (
	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/archive"
	"github.com/stretcher/stretcher/lib/internal/archive/varint"
	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

// When a run of gzip members was also in the previous release, its entries are loaded as usual, under
// this release's excludes. Only their content is skipped, and only if the file in dest still has the
// fingerprint that the previous commit recorded.

// fingerprint is a file's size, mtime, ctime and inode. A write changes at least one of them, unless it
// goes through a shared mapping; Spec.IgnoreReceipt is there to find those. The zero value
// matches no file that has content.
type fingerprint struct {
	size, mtime, ctime int64
	inode              uint64
}

func fingerprintOf(info dirfd.Info) fingerprint {
	return fingerprint{size: info.Size, mtime: info.Mtime, ctime: info.Ctime, inode: info.Inode}
}

// previousRelease is what the receipt records of the archive that was deployed last.
type previousRelease struct {
	runs         archive.Runs
	fingerprints []fingerprint // of the file made from each entry, in the archive's order
}

// openArchive opens the archive, and has its runs recorded if they can go into a receipt.
func (l *loader) openArchive() *archive.Reader {
	switch {
	case l.spec.Whole:
		return l.spec.Archive.Open()
	case l.root.staged || l.writer.copyAll: // all content is needed, which is faster without skipping
		return l.spec.Archive.OpenWithRuns(nil)
	default:
		return l.spec.Archive.OpenWithRuns(l.previous.runs)
	}
}

// contentUnchanged reports whether dest already has the content of n, going by its fingerprint.
// previousNumber is the number that the same entry had in the previous archive, or 0.
func (l *loader) contentUnchanged(n *node, previousNumber int64) bool {
	if previousNumber < 1 || previousNumber > int64(len(l.previous.fingerprints)) || n.kind() != unix.S_IFREG ||
		n.size == 0 || n.parent.staged {
		return false
	}
	info, err := l.writer.statLive(n)
	if err != nil || fingerprintOf(info) != l.previous.fingerprints[previousNumber-1] || !l.writer.adjustable(n, info) {
		return false
	}
	n.found = info
	return true
}

func (e *encoder) fingerprint(f fingerprint) { e.number(f.size, f.mtime, f.ctime, int64(f.inode)) }

func readFingerprint(d *varint.Reader) fingerprint {
	return fingerprint{size: d.Number(), mtime: d.Number(), ctime: d.Number(), inode: uint64(d.Number())}
}

func (e *encoder) previousRelease(runs archive.Runs, entryNodes []*node) {
	*e = varint.AppendText(*e, runs)
	if len(runs) == 0 {
		entryNodes = nil
	}
	e.number(int64(len(entryNodes)))
	for _, n := range entryNodes {
		if n == nil || n.excluded {
			e.fingerprint(fingerprint{})
		} else {
			e.fingerprint(fingerprintOf(n.found))
		}
	}
}

func readPreviousRelease(d *varint.Reader) previousRelease {
	previous := previousRelease{runs: d.Bytes()}
	previous.fingerprints = make([]fingerprint, min(max(d.Number(), 0), int64(len(*d))))
	for i := range previous.fingerprints {
		previous.fingerprints[i] = readFingerprint(d)
	}
	return previous
}
