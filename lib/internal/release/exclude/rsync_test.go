package exclude

import (
	"flag"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// TestAgreesWithRsync has rsync list one tree under random rules. For a longer
// or another run, add -rapid.checks=5000 or -rapid.seed=N.
func TestAgreesWithRsync(t *testing.T) {
	if _, err := exec.LookPath("rsync"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("SKIPPED: rsync is not installed")
	}
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	top, file := t.TempDir(), filepath.Join(t.TempDir(), "rules")
	plant(t, top, 3)

	rapid.Check(t, func(t *rapid.T) {
		fromFile := strings.Join(rapid.SliceOfN(rules(), 0, 2).Draw(t, "file"),
			rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "newline"))
		patterns := rapid.SliceOfN(rules(), 1, 4).Draw(t, "patterns")
		f, _, err := New([]byte(fromFile), patterns)
		if err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(fromFile), 0o600); err != nil {
			t.Fatal(err)
		}
		got, want := listWith(t, f, top), listWithRsync(t, file, patterns, top)
		for _, path := range slices.Concat(got, want) {
			if slices.Contains(got, path) != slices.Contains(want, path) {
				t.Fatalf("%q: rsync keeps it: %v", path, slices.Contains(want, path))
			}
		}
	})
}

func rules() *rapid.Generator[string] {
	piece := rapid.SampledFrom([]string{
		"a", "a", "b", "ab", ".", "é", "/", "/", "/", "*", "*", "**", "***", "?", "??", `\`, `\*`, "!", "#", "-", "[",
		"]",
		"[ab]", "[!a]", "[^b]", "[a-c]", "[c-a]", "[]a]", "[a-]", `[\]]`, "[a/]", "[[:alpha:]]", "[[:punct:]-b]",
		"[[:a]", "[[:no:]]",
	})
	return rapid.Custom(func(t *rapid.T) string {
		sign := rapid.SampledFrom([]string{"", "", "", "- ", "+ "}).Draw(t, "sign")
		return sign + strings.Join(rapid.SliceOfN(piece, 1, 5).Draw(t, "pieces"), "")
	})
}

func plant(t *testing.T, dir string, depth int) {
	for _, name := range []string{"a", "b", "ab", "ba", "a.b", "c", "é", "*", "]", "-", "!", "#a", `\a`} {
		path := filepath.Join(dir, name)
		var err error
		if isDir := name == "a" || name == "ab" || name == "b" && depth%2 == 0; !isDir || depth == 0 {
			err = os.WriteFile(path, nil, 0o600)
		} else {
			err = os.Mkdir(path, 0o700)
			if err == nil {
				plant(t, path, depth-1)
			}
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func listWith(t *rapid.T, f *Filter, top string) (paths []string) {
	err := fs.WalkDir(os.DirFS(top), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !f.Excluded(path, entry.IsDir()) {
			paths = append(paths, path)
		} else if err == nil && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

func listWithRsync(t *rapid.T, file string, patterns []string, top string) (paths []string) {
	args := []string{"-r8", "--list-only", "--exclude-from=" + file}
	for _, pattern := range patterns {
		args = append(args, "--exclude="+pattern)
	}
	cmd := exec.Command("rsync", append(args, top+"/")...)
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("rsync %q: %v", args, err)
	}
	for line := range strings.Lines(string(out)) {
		paths = append(paths, strings.Fields(line)[4])
	}
	return paths
}
