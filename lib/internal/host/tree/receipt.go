package tree

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/archive/varint"
	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

// A receipt lists a committed tree, with the inode and ctime of each file. While
// those stand, the same release is confirmed by lstat, without the archive, and
// another release is spared the gzip members that it shares with this one. It is
// only a shortcut: one that is missing, damaged or in doubt costs a full comparison.

const receiptVersion = 2

// receiptKey says where a receipt holds. The boot is part of it, since after a
// power loss an inode can be on disk without its data.
func (p *Pending) receiptKey() []byte {
	key := sha256.Sum256(fmt.Appendf(nil, "%d %q %q %v", receiptVersion, dirfd.BootID(), p.dest, p.spec.User))
	return key[:]
}

// releaseKey covers all else that shapes the tree.
func (p *Pending) releaseKey() string {
	s := p.spec
	return fmt.Sprintf("%q %v %o %q %q", s.Archive.Sum, s.Archive.Limits, s.Mode, s.Excludes, s.ExcludeFrom)
}

// wantsReceipt leaves out trees so small that the archive is as quickly read.
func (p *Pending) wantsReceipt() bool {
	return !p.spec.Whole && (p.plan.Added+p.plan.Changed+p.plan.Unchanged >= 64 || p.spec.Archive.Size >= 256<<10) && dirfd.BootID() != ""
}

// settle waits until no further change could share a file's ctime, and reports
// whether that came soon. Until then a hook's write might go unseen.
func (p *Pending) settle() bool {
	var latest int64
	p.root.walk(func(n *node) {
		if n.dir == nil {
			latest = max(latest, n.found.Ctime)
		}
	})
	if latest%1e9 == 0 { // a filesystem that counts whole seconds, or pairs of them
		latest += 2e9
	}
	for end := time.Now().Add(20 * time.Millisecond); dirfd.Now() <= latest; time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			return false
		}
	}
	return true
}

// Receipt returns what a later Spec.Receipt can be given, or nil if there is nothing new to keep.
func (p *Pending) Receipt() []byte {
	if !p.vouched || len(p.spec.Spare) > 0 {
		return nil
	}
	const perEntry = 96 // a guess, which spares the copying
	out := append(make(encoder, 0, len(p.runs)+perEntry*len(p.made)), p.receiptKey()...)
	out.precedent(p.runs, p.made)
	out.text(p.releaseKey())
	out.text(string(p.rules))
	out.number(int64(len(p.owners.ids)))
	for a, id := range p.owners.ids {
		out.text(a.database)
		out.text(a.name)
		out.number(id)
	}
	out.node(p.root)
	return binary.BigEndian.AppendUint32(out, crc32.ChecksumIEEE(out))
}

type encoder []byte

func (e *encoder) number(values ...int64) { *e = varint.Append(*e, values...) }

func (e *encoder) text(s string) { *e = varint.AppendText(*e, s) }

func (e *encoder) node(n *node) {
	e.number(int64(n.mode), int64(n.uid), int64(n.gid), n.mtime)
	if n.dir == nil {
		e.stamp(stampOf(n.found))
		return
	}
	for name, child := range n.dir.children {
		if !child.excluded {
			e.text(name)
			e.node(child)
		}
	}
	e.text("")
}

// recall builds the tree from the receipt, and reports whether dest still bears
// that out. If not, or if the release is another, the receipt is still a precedent.
func (p *Pending) recall() bool {
	receipt, key := p.spec.Receipt, p.receiptKey()
	end := len(receipt) - crc32.Size
	if p.root.staged || len(p.spec.Spare) > 0 || end < len(key) || !bytes.HasPrefix(receipt, key) ||
		crc32.ChecksumIEEE(receipt[:end]) != binary.BigEndian.Uint32(receipt[end:]) {
		return false
	}
	d := new(varint.Reader(receipt[len(key):end]))
	if p.last = readPrecedent(d); d.Text() != p.releaseKey() {
		return false
	}
	rules := d.Text()
	for range d.Number() {
		p.owners.ids[account{d.Text(), d.Text()}] = d.Number()
	}
	if p.setRules([]byte(rules)) != nil || !p.owners.current() {
		return false
	}

	var c cursor
	defer c.close()
	var files []*node
	if !p.recallNode(d, &c, p.root, &files) {
		return false
	}
	return each(files, workers, func(c *cursor, n *node) error {
		was := n.found
		info, err := c.stat(n)
		if n.found = info; err != nil || info.Type() != n.kind() || stampOf(info) != stampOf(was) {
			return errStale
		}
		return nil
	}) == nil
}

func (p *Pending) recallNode(d *varint.Reader, c *cursor, n *node, files *[]*node) bool {
	n.attrs = attrs{mode: uint32(d.Number()), uid: uint32(d.Number()), gid: uint32(d.Number()), mtime: d.Number()}
	if n.kind() != unix.S_IFDIR {
		s := readStamp(d)
		n.found = dirfd.Info{Size: s.size, Mtime: s.mtime, Ctime: s.ctime, Inode: s.inode}
		*files = append(*files, n)
		return true
	}
	if n != p.root {
		if n.makeDir(); !p.findDir(c, n) {
			return false
		}
	}
	for name := d.Text(); name != ""; name = d.Text() {
		child := &node{name: name, parent: n}
		if n.dir.children[name] = child; !p.recallNode(d, c, child, files) {
			return false
		}
	}
	return true
}
