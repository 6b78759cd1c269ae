package dest_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/host/dest"
	"github.com/stretcher/stretcher/lib/job"
)

func TestADestThatCannotBeReadIsNotEmpty(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "file"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	tooLong := strings.Repeat("x", 300) // an error that root gets too
	for name, want := range map[string]bool{"missing": true, "file": true, "file/below": true, tooLong: false} {
		m := &job.Manifest{Dest: filepath.Join(dir, name), SyncStrategy: job.Rsync}
		if got := dest.Empty(m); got != want {
			t.Errorf("Empty(%.20s) = %v, want %v", name, got, want)
		}
	}
}
