package releasedir

import (
	"errors"
	"os"
	"slices"
)

// Reclaim removes the failed releases that this tool made, and with good the others too. The live one stays,
// as do those named in keep. So does the latest good one beside the live one, in case the history is lost.
func (d Dest) Reclaim(keep []string, good bool) (removed []string, err error) {
	l, err := d.read()
	live, _ := os.Stat(d.Current())
	keep = slices.Concat(keep, d.inUse(l))
	hasFallback := false
	for _, e := range slices.Backward(l.Releases) {
		info, missing := os.Stat(d.Dir(e.Name))
		switch {
		case missing != nil, os.SameFile(info, live):
		case e.Good && !hasFallback:
			hasFallback = true
		case slices.Contains(keep, e.Name), e.Good && !good:
		default:
			failure := d.remove(e.Name)
			if failure == nil {
				removed = append(removed, e.Name)
			}
			err = errors.Join(err, failure)
		}
	}
	return removed, err
}

// inUse names the release that an automatic rollback would go to, which someone may have
// chosen by hand, and those with data that has not been carried over to shared/ for good.
func (d Dest) inUse(l ledger) []string {
	name, _ := d.Find(d.fallback(l))
	names := []string{name}
	for _, m := range readJournal(d.join("shared")).moves {
		name, _ := d.Find(m.Link)
		names = append(names, name)
	}
	return names
}
