package state

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Dest is the history of one dest.
type Dest struct {
	Version int      `json:"version"`
	Dest    string   `json:"dest"`
	Live    int      `json:"live,omitempty"` // the Seq of the deploy whose files dest holds
	History []Deploy `json:"history"`        // oldest first
}

// Dest returns what is known of a dest, which may be nothing.
func (s Store) Dest(dest string) (Dest, error) {
	d, err := read[Dest](s, s.path("dests", dest, ".json"))
	if d.Version, d.Dest = version, dest; gone(dest) {
		d.Live = 0
	}
	return d, err
}

// Save stores the history of a dest whose lock the caller holds.
func (s Store) Save(d Dest) error { return write(s, s.path("dests", d.Dest, ".json"), d) }

// Receipt returns the receipt of the last commit to dest, or nil.
func (s Store) Receipt(dest string) []byte {
	data, _ := os.ReadFile(s.path("dests", dest, ".receipt"))
	return data
}

// SaveReceipt does not wait for the disk: a receipt does not outlive the boot.
func (s Store) SaveReceipt(dest string, receipt []byte) error {
	return replace(s.path("dests", dest, ".receipt"), receipt, false)
}

// Forget removes the files that no run has a claim on and that no run will need:
// those of dests that are gone, and those that a crash left unfinished.
func (s Store) Forget() {
	for _, path := range slices.Concat(s.list("dests", ".json"), s.list("dests", ".new"), s.list("dests", ".receipt")) {
		key, extension, _ := strings.Cut(filepath.Base(path), ".")
		unused := extension != "json" || obsolete(path)
		if extension == "receipt" {
			unused = gone(filepath.Join(s.Dir, "dests", key+".json"))
		}
		if unused && gone(filepath.Join(s.Dir, "locks", key+".lock")) {
			_ = os.Remove(path)
		}
	}
}

// obsolete spares, for a day, a dest that went in a failed deploy: someone may yet go back to its last good release.
func obsolete(path string) bool {
	var d Dest
	data, _ := os.ReadFile(path)
	if json.Unmarshal(data, &d) != nil || d.Version > version || !gone(d.Dest) {
		return false
	}
	good, ok := d.LastGood()
	last, _ := d.Last(func(Deploy) bool { return true })
	return !ok || last.Seq == good.Seq || time.Since(last.Time) > 24*time.Hour
}
