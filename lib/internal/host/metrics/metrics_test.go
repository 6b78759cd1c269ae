package metrics

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretcher/stretcher/lib/job"
)

func TestLabelsStayOnTheirLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "deploy.prom")
	if err := (Outcome{Dest: "/a\"b\\\n\xff", Status: job.Deployed}).Write(path); err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile(path)
	if want := `stretcher_last_deploy_success{dest="/a\"b\\\n?"} 1` + "\n"; !strings.Contains(string(got), want) {
		t.Errorf("got %s, %v", got, err)
	}
}
