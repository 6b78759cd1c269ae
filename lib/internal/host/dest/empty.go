package dest

import (
	"os"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/host/dest/releasedir"
	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/job"
)

// Empty reports whether a host has no release at all where a manifest deploys.
// If each release has a new dest under releases/, an earlier one there counts.
func Empty(m *job.Manifest) bool {
	switch {
	case m.Dest == "":
		return false
	case m.SyncStrategy == job.Symlink:
		return blank(releasedir.Dest{Path: m.Dest}.Current())
	default:
		return blank(state.Scope(m.Dest))
	}
}

// blank reports whether a directory is missing, or holds only what this
// toolkit or a new filesystem puts there.
func blank(dir string) bool {
	f, err := os.Open(dir)
	if err != nil {
		return true
	}
	defer func() { _ = f.Close() }()
	for {
		names, err := f.Readdirnames(1)
		if err != nil {
			return true
		}
		if names[0] != "lost+found" && !strings.HasPrefix(names[0], ".stretcher-") {
			return false
		}
	}
}
