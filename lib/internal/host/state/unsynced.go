package state

import (
	"os"
	"path/filepath"
)

// An empty file marks a dest that may have changes that are not on disk yet. The file itself is not
// synced: after a power loss, there are no such changes.

func (s Dir) unsyncedPath(dest string) string { return s.path("dests", Scope(dest), ".unsynced") }

// Unsynced reports whether dest is marked.
func (s Dir) Unsynced(dest string) bool { return !gone(s.unsyncedPath(dest)) }

// MarkUnsynced is called before dest is changed. State is not worth failing a deploy for, so it
// reports no error.
func (s Dir) MarkUnsynced(dest string) {
	path := s.unsyncedPath(dest)
	_ = os.MkdirAll(filepath.Dir(path), 0o700)
	_ = os.WriteFile(path, nil, 0o600)
}

// MarkSynced is called once all changes to dest are on disk.
func (s Dir) MarkSynced(dest string) { _ = os.Remove(s.unsyncedPath(dest)) }
