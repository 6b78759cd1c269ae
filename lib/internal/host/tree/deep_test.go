package tree_test

import (
	"archive/tar"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// nested lists trees of nested directories, with one file in each. The files come from the deepest
// up, as tar lists them.
func nested(trees, depth int, body string) (entries []entry) {
	for tree := range trees {
		for level := depth - 1; level >= 0; level-- {
			name := fmt.Sprint(tree, strings.Repeat("/d", level), "/f")
			entries = append(entries, entry{tar.Header{Name: name, Mode: 0o644}, fmt.Sprint(body, level)})
		}
	}
	return entries
}

// allocated deploys the trees, changes every file, deletes them, and returns the bytes that this allocated.
func allocated(t *testing.T, trees, depth int) (total uint64) {
	dest := filepath.Join(t.TempDir(), "dest")
	for _, entries := range [][]entry{nested(trees, depth, "old"), nested(trees, depth, "new"), nested(1, 1, "")} {
		data, err := pack(entries)
		if err != nil {
			t.Fatal(err)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if _, err := deploy(specFor(data, dest)); err != nil {
			t.Fatal(err)
		}
		runtime.ReadMemStats(&after)
		total += after.TotalAlloc - before.TotalAlloc
		for _, e := range entries {
			if got, err := os.ReadFile(filepath.Join(dest, e.Name)); err != nil || string(got) != e.body {
				t.Fatalf("%s has %q, want %q (%v)", e.Name, got, e.body, err)
			}
		}
	}
	if _, err := os.Lstat(dest + "/0/d"); err == nil {
		t.Error("the tree was not deleted")
	}
	return total
}

// Work on whole paths makes depth costly, and allocations show it without a clock.
func TestADeepTreeAllocatesLittleMoreThanShallowOnes(t *testing.T) {
	if deep, shallow := allocated(t, 1, 400), allocated(t, 10, 40); deep > 2*shallow {
		t.Errorf("one deep tree allocated %d bytes, and ten shallow ones %d", deep, shallow)
	}
}
