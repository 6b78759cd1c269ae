package tree_test

import (
	"archive/tar"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/host/tree"
)

// checkContained deploys an archive into a dest with a symlink to its neighbour.
// Whatever the archive holds, the neighbour stays as it is, a refusal changes
// nothing, and what is accepted is committed and then has nothing left to change.
func checkContained(t *testing.T, data []byte, whole bool) {
	work := t.TempDir()
	t.Cleanup(func() { _ = tree.RemoveAll(work) })
	dest, outside := filepath.Join(work, "dest"), filepath.Join(work, "o")
	for _, err := range []error{
		os.Mkdir(outside, 0o755), os.WriteFile(outside+"/s", []byte("secret"), 0o600),
		os.MkdirAll(dest+"/d", 0o755), os.Symlink("../o", dest+"/l"), os.Link(outside+"/s", dest+"/d/s"),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	spec := specFor(data, dest)
	spec.Whole = whole
	if whole {
		spec.Dest = dest + "/new"
	}
	before, neighbour := describe(dest), describe(outside)

	staged, err := deploy(spec)
	switch entries, _ := os.ReadDir(work); {
	case describe(outside) != neighbour || len(entries) != 2:
		t.Fatalf("wrote outside dest: %v\n%s", entries, describe(outside))
	case !staged && describe(dest) != before:
		t.Fatalf("refused (%v), yet dest changed", err)
	case staged && err != nil:
		t.Fatal("staged, yet the commit failed:", err)
	case staged && !whole:
		spec.DryRun = true
		if again, err := tree.Stage(t.Context(), spec); err != nil || len(again.Report().Changes) > 0 {
			t.Fatal("dest is not the archive after the commit:", err)
		}
	}
}

// FuzzEntries reads its input as lines of a type flag, a name and perhaps ">target".
func FuzzEntries(f *testing.F) {
	for _, seed := range []string{
		"0a\n5d/\n0d/s\n1b>a", "2l>../o\n0l/s", "0l/s", "0../o/s", "1x>../o/s", "2a>../o\n1x>a/s", "5a\n2a>../o\n0a/s",
		"2a>../o/s\n0a\n1b>a\n0a", "0/abs\n6fifo\n1p>fifo", "0d\n5l", "0.stretcher-stage-x/y\n0a",
		"0a/./b//c\n5a/b\n1a>a",
	} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, script string, whole bool) {
		var entries []entry
		for line := range strings.Lines(script) {
			e := entry{Header: tar.Header{Typeflag: line[0], Mode: 0o755}}
			e.Name, e.Linkname, _ = strings.Cut(strings.TrimSuffix(line[1:], "\n"), ">")
			if e.Typeflag == tar.TypeReg {
				e.body = "secret"
			}
			entries = append(entries, e)
		}
		if data, err := pack(entries); err == nil {
			checkContained(t, data, whole)
		}
	})
}

// FuzzArchive takes its input for the archive itself.
func FuzzArchive(f *testing.F) {
	data, err := pack([]entry{
		{Header: tar.Header{Typeflag: 'X', Name: "x"}, body: "12 path=d/e\n"},
		{Header: tar.Header{Name: "a", Mode: 0o644}, body: "a"},
		{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: "l", Linkname: "d"}},
	})
	if err != nil {
		f.Fatal(err)
	}
	for _, seed := range []string{string(data), "\x1f\x8b\x08", "BZh9", "\xfd7zXZ\x00", "\x28\xb5\x2f\xfd"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) { checkContained(t, data, false) })
}
