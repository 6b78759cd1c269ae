package tree_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
)

func givesReceipts() bool { return dirfd.BootID() != "" }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stored packs each entry as a member of its own, uncompressed.
func stored(t *testing.T, entries ...entry) []byte {
	data, err := packMembers(entries, gzip.NoCompression, func(entry) bool { return true })
	must(t, err)
	return data
}

// host is a dest that has had a first release.
type host struct {
	*testing.T
	dest    string
	entries []entry
	receipt []byte
}

func newHost(t *testing.T) *host {
	if !givesReceipts() {
		if os.Getenv("CI") == "true" {
			t.Fatal("this system has no boot ID")
		}
		t.Skip("this system has no boot ID")
	}
	h := &host{T: t, dest: filepath.Join(t.TempDir(), "dest")}
	for i := range 70 {
		h.entries = append(h.entries, file(fmt.Sprint("d/", i), fmt.Sprintf("content %02d", i)))
	}
	h.entries = append(h.entries, file("false", "a"+memberHeader+"b"), file("large", strings.Repeat("large", 200_000)))
	must(t, h.deploy(specFor(stored(t, h.entries...), h.dest)))
	return h
}

// next is the first release with more entries.
func (h *host) next(more ...entry) tree.Spec {
	return specFor(stored(h.T, slices.Concat(h.entries, more)...), h.dest)
}

func (h *host) deploy(spec tree.Spec) error {
	spec.Receipt = h.receipt
	p, err := tree.Stage(h.Context(), spec)
	if err != nil {
		return err
	}
	must(h.T, p.Commit())
	h.receipt = p.Receipt()
	return nil
}

func (h *host) want(name, content string) {
	h.Helper()
	if got, err := os.ReadFile(filepath.Join(h.dest, name)); string(got) != content {
		h.Errorf("%s has %.40q, want %.40q (%v)", name, got, content, err)
	}
}

// changingFile returns other bytes when an offset is read a second time, which is how a skipped run is
// read if its content is needed after all.
type changingFile struct {
	first, later io.ReaderAt
	reached      atomic.Int64
	rereads      atomic.Int32
}

func (f *changingFile) ReadAt(p []byte, offset int64) (int, error) {
	if offset > 0 && offset < f.reached.Load() && len(p) < 64<<10 { // not the reading ahead
		f.rereads.Add(1)
		return f.later.ReadAt(p, offset)
	}
	n, err := f.first.ReadAt(p, offset)
	f.reached.Store(max(f.reached.Load(), offset+int64(n)))
	return n, err
}

func TestOnlyTheMembersOfDriftedFilesAreReadAgain(t *testing.T) {
	h := newHost(t)
	for i, drifted := range [][]string{nil, {"d/7"}, nil, {"d/8", "false"}} {
		for _, name := range drifted {
			must(t, os.WriteFile(filepath.Join(h.dest, name), []byte("content XX"), 0o644))
		}
		spec := h.next(file("new", fmt.Sprint(i)))
		data := &changingFile{first: spec.Archive.Data, later: spec.Archive.Data}
		spec.Archive.Data = data
		must(t, h.deploy(spec))
		if got := int(data.rereads.Load()); got != len(drifted) {
			t.Errorf("release %d: %d runs were read again, want %d", i, got, len(drifted))
		}
		for _, e := range h.entries {
			h.want(e.Name, e.body)
		}
		h.want("new", fmt.Sprint(i))
	}
}

func TestARunThatChangesBetweenTwoReadingsIsRefused(t *testing.T) {
	h := newHost(t)
	must(t, os.Remove(h.dest+"/d/7"))
	spec := h.next(file("new", "new"))
	h.entries[7].body = "content XX"
	spec.Archive.Data = &changingFile{first: spec.Archive.Data, later: h.next(file("new", "new")).Archive.Data}
	if err := h.deploy(spec); err == nil || !strings.Contains(err.Error(), "changed while it was read") {
		t.Fatal("got", err)
	}
}

func TestSkippedMembersStillCount(t *testing.T) {
	h := newHost(t)
	for want, spoil := range map[string]func(*tree.Spec){
		"more than 50 entries": func(s *tree.Spec) { s.Archive.Limits.Entries = 50 },
		"unpacks to more than": func(s *tree.Spec) { s.Archive.Limits.Bytes = 100_000 },
		"checksum mismatch":    func(s *tree.Spec) { s.Archive.Sum = h.next(file("other", "")).Archive.Sum },
		"cut short": func(s *tree.Spec) {
			data := stored(t, h.entries...)
			*s = specFor(data[:bytes.LastIndex(data, []byte(memberHeader))], h.dest)
		},
	} {
		spec := h.next(file("new", "new"))
		spoil(&spec)
		if err := h.deploy(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAKnownRunIsSkippedOnlyWhereItHoldsTheSameEntries(t *testing.T) {
	t.Run("inside a member", func(t *testing.T) {
		h := newHost(t)
		inner := string(stored(t, h.entries[:3]...))
		must(t, h.deploy(h.next(file("inner.tgz", inner))))
		h.want("inner.tgz", inner)
	})
	t.Run("inside a file", func(t *testing.T) {
		h := newHost(t)
		inner, err := pack(h.entries[:3])
		must(t, err)
		outer, err := pack([]entry{file("inner.tar", string(inner))})
		must(t, err)
		must(t, h.deploy(specFor(slices.Concat(member(t, outer[:512]), stored(t, h.entries[:3]...),
			member(t, make([]byte, 1024))), h.dest)))
		h.want("inner.tar", string(inner))
	})
	t.Run("under a global header", func(t *testing.T) {
		h := newHost(t)
		global := entry{Header: tar.Header{
			Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"mtime": "77"},
		}}
		for i, want := range []int64{77, 1} {
			must(t, h.deploy(specFor(stored(t, append([]entry{global}, h.entries...)[i:]...), h.dest)))
			if info, err := os.Stat(h.dest + "/d/7"); err != nil || info.ModTime().Unix() != want {
				t.Errorf("got %v, %v; want mtime %d", info, err, want)
			}
		}
	})
}

func member(t *testing.T, data []byte) []byte {
	var out bytes.Buffer
	w, err := gzip.NewWriterLevel(&out, gzip.NoCompression)
	must(t, err)
	_, err = w.Write(data)
	must(t, err)
	must(t, w.Close())
	return out.Bytes()
}

func TestAnyGzipWithTheSameHeaderDeploys(t *testing.T) {
	body := strings.Repeat(strings.Repeat("x", 300_000)+memberHeader, 10)
	plain, err := pack([]entry{file("a", "a"), file("b", body)})
	must(t, err)
	named := member(t, plain[700:])
	named[9] = 3 // another system's header
	for name, data := range map[string][]byte{
		"one member":       member(t, plain),
		"small then large": slices.Concat(member(t, plain[:700]), member(t, nil), member(t, plain[700:])),
		"other headers":    slices.Concat(member(t, plain[:100]), member(t, plain[100:700]), named),
		"padded": slices.Concat(member(t, plain[:1024]), member(t, plain[1024:]), make([]byte, 999),
			[]byte(memberHeader)),
	} {
		t.Run(name, func(t *testing.T) {
			h := &host{T: t, dest: filepath.Join(t.TempDir(), "dest")}
			must(t, h.deploy(specFor(data, h.dest)))
			h.want("b", body)
			data[len(data)/2] ^= 1
			if err := h.deploy(specFor(data, h.dest)); err == nil || !strings.Contains(err.Error(), "corrupt") {
				t.Error("with a bit flipped:", err)
			}
		})
	}
}
