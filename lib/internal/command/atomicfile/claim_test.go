package atomicfile

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestOnlyAbandonedFilesAreRemoved(t *testing.T) {
	dir, old := t.TempDir(), time.Now().Add(-2*abandonedAfter)
	live, err := Claim(dir, ".up-", 0o600)
	must(t, err)
	defer live.Discard()
	must(t, os.Chtimes(live.Name(), old, old))
	must(t, live.Close()) // as Commit does, just before the rename

	cases := []struct {
		name      string
		old, kept bool
	}{
		{".up-" + machineTag() + "1", false, false},
		{".up-00000000-2", false, true}, // from another machine
		{".up-00000000-3", true, false},
		{".up-4", false, true}, // from a writer that takes no lock
		{".up-5", true, false},
		{".up-notes", true, true},
	}
	for _, c := range cases {
		must(t, os.WriteFile(filepath.Join(dir, c.name), nil, 0o600))
		if c.old {
			must(t, os.Chtimes(filepath.Join(dir, c.name), old, old))
		}
	}
	RemoveAbandoned(dir, ".up-")
	for _, c := range cases {
		if _, err := os.Stat(filepath.Join(dir, c.name)); (err == nil) != c.kept {
			t.Errorf("%s: kept is %v, want %v", c.name, err == nil, c.kept)
		}
	}
	if _, err := os.Stat(live.Name()); err != nil {
		t.Errorf("the file in use: %v", err)
	}
}

func TestAClaimSurvivesConcurrentRemovals(t *testing.T) {
	dir, done := t.TempDir(), make(chan struct{})
	go func() {
		defer close(done)
		for range 500 {
			file, err := Claim(dir, ".up-", 0o600)
			if err == nil {
				err = file.Commit(filepath.Join(dir, "final"), false)
				file.Discard()
			}
			if err != nil {
				t.Error(err)
			}
		}
	}()
	for {
		select {
		case <-done:
			wantOnly(t, filepath.Join(dir, "final"), "")
			return
		default:
			RemoveAbandoned(dir, ".up-")
		}
	}
}
