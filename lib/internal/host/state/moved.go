package state

import (
	"encoding/json"
	"os"
	"path/filepath"
)

// FollowMove files a history under dest, a real path, if the directory has been moved there and
// a symlink leads to it. A history is stored under the real path, which such a move changes.
// It needs no lock: it acts only while dest has no history, and never replaces one.
func (s Dir) FollowMove(dest string) {
	own := s.path("dests", dest, ".json")
	if !gone(own) || gone(dest) {
		return
	}
	for _, path := range s.list("dests", ".json") {
		var d History
		data, _ := os.ReadFile(path)
		if json.Unmarshal(data, &d) != nil || d.Version > version || !d.movedTo(dest) {
			continue
		}
		if os.Link(path, own) == nil {
			_ = os.Remove(path)
		}
		return
	}
}

// movedTo asks for one of the history's releases in dest, unless the old path itself leads there.
// The manifest's dest alone proves nothing, since it may be a link that is pointed at a new directory each time.
func (d *History) movedTo(dest string) bool {
	if leadsTo(d.Dest, dest) {
		return true
	}
	_, found := d.Last(func(old Deploy) bool {
		return old.Dir != "" && old.Manifest != nil && leadsTo(old.Manifest.Dest, dest) &&
			!gone(filepath.Join(dest, "releases", old.Dir))
	})
	return found
}

func leadsTo(path, dest string) bool {
	resolved, err := filepath.EvalSymlinks(path)
	return err == nil && resolved == dest
}
