package index

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/flate"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
)

const (
	// pathsMagic takes the place of the first identity in the group that holds the paths. To release 1.0.0
	// that group is more identities, which no entry has.
	pathsMagic = "STPATHS\x00\x00\x00\x00\x01"
	// maxText is more than the longest path or link that a host accepts.
	maxText = 1 << 16
	// maxInflated bounds the memory that a damaged list of paths can take.
	maxInflated = 256 << 20
)

// ErrNoPaths is the error for an index that release 1.0.0 wrote.
var ErrNoPaths = errors.New("its index lists no paths")

// Entry is what an index says about one path of the archive.
type Entry struct {
	Path  string // clean; "" is the top
	Kind  byte   // a tar type flag
	Mode  int64
	Size  int64
	Mtime int64
	Owner string // USER:GROUP, each a name if the archive has one
	Link  string // a symlink's target, or a device's numbers

	// ID is not stored with the path, so it is zero in an entry of a decoded index.
	ID Identity
}

// Describe returns the entry for a tar header.
func Describe(path string, id Identity, h *tar.Header) Entry {
	e := Entry{
		Path: path, Kind: h.Typeflag, Mode: h.Mode, Size: h.Size, Mtime: h.ModTime.Unix(),
		Owner: ownerName(h.Uname, h.Uid) + ":" + ownerName(h.Gname, h.Gid), ID: id,
	}
	switch e.Kind {
	case tar.TypeSymlink:
		e.Link = h.Linkname
	case tar.TypeChar, tar.TypeBlock:
		e.Link = fmt.Sprintf("%d,%d", h.Devmajor, h.Devminor)
	}
	return e
}

func ownerName(name string, id int) string {
	if id == 0 {
		return cmp.Or(name, "root")
	}
	return cmp.Or(name, strconv.Itoa(id))
}

// List records an entry's path and attributes. Add records its mtime.
func (t *Times) List(e Entry) { t.entries = append(t.entries, e) }

// Entries returns what List was given, or else what a decoded index lists.
func (t *Times) Entries() ([]Entry, error) {
	switch {
	case t.entries != nil:
		return t.entries, nil
	case t.deflated == nil:
		return nil, ErrNoPaths
	}
	in := &fieldReader{in: bufio.NewReader(io.LimitReader(flate.NewReader(bytes.NewReader(t.deflated)), maxInflated))}
	var entries []Entry
	for len(entries) < len(t.mtimes) && in.err == nil { // each entry has one identity
		entries = append(entries, Entry{
			Path: in.text(), Kind: byte(in.number()), Mode: in.number(), Size: in.number(), Mtime: in.number(),
			Owner: in.text(), Link: in.text(),
		})
	}
	if _, err := in.in.ReadByte(); in.err != nil || err != io.EOF {
		return nil, errors.New("the list of paths in its index is damaged")
	}
	return entries, nil
}

// appendPaths adds the entries as a last group of identities, with a step of 0.
func (t *Times) appendPaths(data []byte) []byte {
	deflated := t.deflated
	if t.entries != nil {
		deflated = deflate(t.entries)
	}
	if deflated == nil {
		return data
	}
	const size = len(Identity{})
	count := (len(deflated) + size - 1) / size
	data = binary.AppendUvarint(binary.AppendVarint(data, 0), uint64(1+count))
	data = append(append(data, pathsMagic...), deflated...)
	return append(data, make([]byte, count*size-len(deflated))...)
}

func deflate(entries []Entry) []byte {
	var out bytes.Buffer
	w, _ := flate.NewWriter(&out, flate.DefaultCompression) // the level is valid, and writing to memory cannot fail
	var fields []byte
	for _, e := range entries {
		fields = appendText(fields[:0], e.Path)
		for _, number := range []int64{int64(e.Kind), e.Mode, e.Size, e.Mtime} {
			fields = binary.AppendVarint(fields, number)
		}
		fields = appendText(appendText(fields, e.Owner), e.Link)
		_, _ = w.Write(fields)
	}
	_ = w.Close()
	return out.Bytes()
}

func appendText(data []byte, text string) []byte {
	return append(binary.AppendVarint(data, int64(len(text))), text...)
}

// fieldReader keeps its first error, and returns zero values after it.
type fieldReader struct {
	in  *bufio.Reader
	err error
}

func (r *fieldReader) number() (n int64) {
	if r.err == nil {
		n, r.err = binary.ReadVarint(r.in)
	}
	return n
}

func (r *fieldReader) text() string {
	length := r.number()
	if r.err != nil || length < 0 || length > maxText {
		r.err = errDamaged
		return ""
	}
	text := make([]byte, length)
	_, r.err = io.ReadFull(r.in, text)
	return string(text)
}
