package tree_test

import (
	"archive/tar"
	"bytes"
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/stretcher/stretcher/lib/internal/host/tree"
)

var (
	names    = []string{"a", "b", "log", "x.pid", "c d"}
	patterns = []string{
		"a", "/a", "b/", "*.pid", "log/", "/log/***", "a/b", "a/*", "**/log", "+ b", "+ x.pid", "- ?", "[ab]/log",
		"a/**/x.pid", "!",
	}
	// The long ones are streamed, and differ only after the first chunk.
	bodies = []string{"", "one", "two", "three", strings.Repeat("x", 600<<10) + "1", strings.Repeat("x", 600<<10) + "2"}
)

func drawTree(t *rapid.T, dir string, depth int, entries []entry) []entry {
	for _, name := range rapid.SliceOfNDistinct(rapid.SampledFrom(names), 0, 4, rapid.ID).Draw(t, "names") {
		e := entry{Header: tar.Header{
			Name: dir + name, Typeflag: tar.TypeReg,
			Mode: rapid.SampledFrom([]int64{0o644, 0o755, 0o400, 0o4755}).Draw(t, "mode"),
			Uid:  rapid.IntRange(0, 1).Draw(t, "uid"), Gid: rapid.IntRange(0, 1).Draw(t, "gid"),
			ModTime: time.Unix(rapid.Int64Range(1, 3).Draw(t, "mtime"), 0),
		}}
		files := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.Typeflag != tar.TypeReg })
		switch kind := rapid.IntRange(0, 9).Draw(t, "kind"); {
		case kind < 4 && depth < 3:
			e.Typeflag, e.Mode = tar.TypeDir, rapid.SampledFrom([]int64{0o755, 0o750, 0o555}).Draw(t, "mode")
			if kind > 0 { // else only implied
				entries = append(entries, e)
			}
			entries = drawTree(t, e.Name+"/", depth+1, entries)
			continue
		case kind == 4:
			e.Typeflag, e.Linkname = tar.TypeSymlink,
				rapid.SampledFrom([]string{"a", "../log", "/nowhere"}).Draw(t, "target")
		case kind == 5 && len(files) > 0:
			e.Typeflag, e.Linkname = tar.TypeLink, files[rapid.IntRange(0, len(files)-1).Draw(t, "origin")].Name
		case kind == 6:
			e.Typeflag = tar.TypeFifo
		default:
			e.body = bodies[rapid.IntRange(0, len(bodies)-1).Draw(t, "body")]
		}
		entries = append(entries, e)
	}
	return entries
}

func drawArchive(t *rapid.T, rules []string) []byte {
	entries := append(drawTree(t, "./", 0, nil), entry{
		Header: tar.Header{Name: "./rules", Mode: 0o644, ModTime: time.Unix(1, 0)}, body: strings.Join(rules, "\n"),
	})
	data, err := pack(entries)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func run(stdin []byte, name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Stdin = bytes.NewReader(stdin)
	return cmd.Run()
}

// TestAgreesWithTarAndRsync deploys a random tree over another, under random
// rules. Pass -rapid.seed and -rapid.checks to try more.
func TestAgreesWithTarAndRsync(t *testing.T) {
	needRsync(t)
	base, compared := t.TempDir(), 0
	rapid.Check(t, func(t *rapid.T) {
		work := filepath.Join(base, "case")
		defer func() { _ = tree.RemoveAll(work) }()
		dest, ref, unpacked := work+"/dest", work+"/ref", work+"/unpacked"
		drawRules := rapid.SliceOfN(rapid.SampledFrom(patterns), 0, 3)
		fromFile, excludes := drawRules.Draw(t, "exclude_from"), drawRules.Draw(t, "excludes")
		old, next := drawArchive(t, drawRules.Draw(t, "old rules")), drawArchive(t, fromFile)
		for dir, data := range map[string][]byte{dest: old, ref: old, unpacked: next} {
			if err := os.MkdirAll(dir, 0o755); err != nil {
				t.Fatal(err)
			}
			if err := run(data, "tar", "xf", "-", "-C", dir); err != nil {
				t.Fatal("tar:", err)
			}
		}
		spec := specFor(next, dest)
		spec.Excludes, spec.ExcludeFrom = excludes, "rules"

		if deployAndCompare(t, spec, unpacked, ref) != nil {
			compared++
		}
	})
	if compared == 0 {
		t.Fatal("every case was refused")
	}
}

func needRsync(t *testing.T) {
	if _, err := exec.LookPath("rsync"); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip("*** SKIPPED: rsync is not installed ***")
	}
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		_ = flag.Set("rapid.seed", "1")
	}
}

// deployAndCompare deploys, has rsync sync the unpacked archive to ref, and compares the two. It
// returns nil if the deploy was rightly refused.
func deployAndCompare(t *rapid.T, spec tree.Spec, unpacked, ref string) *tree.Pending {
	dest := spec.Dest
	before := describe(dest)
	dryRun := spec
	dryRun.DryRun = true
	planned, planErr := tree.Stage(context.Background(), dryRun)
	p, err := tree.Stage(context.Background(), spec)
	if describe(dest) != before {
		t.Fatal("dest changed before the commit")
	}
	if err != nil && planErr != nil && strings.Contains(err.Error(), "changes the type of") {
		return nil // rsync would delete what is protected, or stop half-way
	} else if err != nil || planErr != nil {
		t.Fatal(err, planErr)
	}
	if restaged, err := p.Recheck(context.Background()); restaged || err != nil {
		t.Fatal("recheck of an unchanged dest:", restaged, err)
	}
	if got, want := planned.Report().Changes, p.Report().Changes; !slices.Equal(got, want) {
		t.Fatalf("a dry run planned %v, and staging %v", got, want)
	}
	if err := p.Commit(); err != nil {
		t.Fatal(err)
	}

	args := []string{"-ac", "--delete", "--exclude-from=" + unpacked + "/rules"}
	for _, pattern := range spec.Excludes {
		args = append(args, "--exclude="+pattern)
	}
	if err := run(nil, "rsync", append(args, unpacked+"/", ref+"/")...); err != nil {
		t.Fatal("rsync:", err)
	}
	if got, want := describe(dest), describe(ref); got != want {
		t.Fatalf("dest is\n%s\ntar and rsync made\n%s\nfrom\n%s", got, want, before)
	}
	if left, _ := filepath.Glob(filepath.Dir(dest) + "/.*"); len(left) > 0 {
		t.Fatal("left behind:", left)
	}
	return p
}
