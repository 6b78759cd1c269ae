package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantOnly checks that path has this content and is alone in its directory.
func wantOnly(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	must(t, err)
	entries, err := os.ReadDir(filepath.Dir(path))
	must(t, err)
	if string(got) != want || len(entries) != 1 {
		t.Errorf("got %q among %v, want only %q", got, entries, want)
	}
}

func TestOnlyCommitReplacesTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte("old"), 0o600))
	for _, want := range []string{"old", "new"} {
		file, err := Create(filepath.Dir(path), ".temp-", 0o600)
		must(t, err)
		_, err = file.WriteString("new")
		must(t, err)
		if want == "new" {
			must(t, file.Commit(path, true))
		}
		file.Discard()
		wantOnly(t, path, want)
	}
}

func TestWriteReplacesWhatACrashLeft(t *testing.T) {
	path, other := filepath.Join(t.TempDir(), "file"), filepath.Join(t.TempDir(), "other")
	must(t, os.WriteFile(other, []byte("kept"), 0o600))
	must(t, os.Symlink(other, path+".new"))
	must(t, Write(path, []byte("new"), Options{Temp: path + ".new", Perm: 0o600}))
	wantOnly(t, path, "new")
	wantOnly(t, other, "kept")
}

func TestAFailedRenameLeavesNoTemporaryFile(t *testing.T) {
	dir := t.TempDir()
	err := Write(filepath.Join(dir, "missing", "file"), nil, Options{Temp: filepath.Join(dir, "temp"), Perm: 0o600})
	left, _ := os.ReadDir(dir)
	if !errors.Is(err, fs.ErrNotExist) || len(left) > 0 {
		t.Errorf("got %v, and left %v", err, left)
	}
}

func TestSyncDirNamesAMissingDirectoryOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing")
	if err := SyncDir(path); err == nil || err.Error() != "sync "+path+": no such file or directory" {
		t.Errorf("got %v", err)
	}
}
