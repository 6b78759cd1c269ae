package apply

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/host/dest"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
)

// The bounds of a plan. Every host's report has one, and the fleet reads all reports at each change.
const (
	maxPlanPaths  = 5
	maxPathBytes  = 72
	maxErrorBytes = 200
)

// plan says what the staged release would change, or returns nil if that cannot be found out.
func (d *deploy) plan(ctx context.Context) *fleet.Plan {
	report, err := d.dest.Preview(ctx)
	if err != nil {
		d.log.Warnf("cannot say what the release would change: %v", err)
		return nil
	}
	changes := slices.DeleteFunc(slices.Clone(report.Changes), func(c tree.Change) bool {
		return c.Action == tree.Protect
	})
	plan := &fleet.Plan{Added: report.Added, Changed: report.Changed, Deleted: report.Deleted, Listing: list(changes)}

	live, known := dest.Live(d.memory.dir, d.memory.history)
	if !known {
		if report.Changed+report.Deleted > 0 {
			plan.DriftUnknown = "dest has files, but of no known release"
		}
		return plan
	}
	drift, err := dest.Drift(ctx, d.dest, live)
	if err != nil {
		d.log.Warnf("cannot look for drift: %v", err)
		plan.DriftUnknown = shorten(redact.Text(err.Error()), maxErrorBytes)
	}
	plan.Drift = list(undoneBy(changes, drift))
	return plan
}

// undoneBy returns the drift at the paths that a release changes.
func undoneBy(changes, drift []tree.Change) []tree.Change {
	touched := map[string]bool{}
	for _, change := range changes {
		touched[change.Path] = true
	}
	return slices.DeleteFunc(drift, func(c tree.Change) bool { return !touched[c.Path] })
}

// list names the first few changes, those that lose something first. A directory that
// comes or goes with its content is left out.
func list(changes []tree.Change) fleet.Listing {
	var named []tree.Change
	digest := sha256.New()
	for i, c := range changes {
		_, _ = fmt.Fprintln(digest, c)
		isDir := strings.HasSuffix(c.Path, "/")
		hasContent := isDir && i+1 < len(changes) && strings.HasPrefix(changes[i+1].Path, c.Path)
		if !hasContent || c.Action == tree.Update {
			named = append(named, c)
		}
	}
	if len(named) == 0 {
		return fleet.Listing{}
	}
	order := []tree.Action{tree.Delete, tree.Update, tree.Add}
	slices.SortStableFunc(named, func(a, b tree.Change) int {
		return cmp.Compare(slices.Index(order, a.Action), slices.Index(order, b.Action))
	})
	l := fleet.Listing{More: max(len(named)-maxPlanPaths, 0), Digest: fmt.Sprintf("%x", digest.Sum(nil)[:8])}
	for _, c := range named[:len(named)-l.More] {
		l.Paths = append(l.Paths, shorten(c.String(), maxPathBytes))
	}
	return l
}

// shorten cuts the middle out of a text that is longer than most bytes.
func shorten(text string, most int) string {
	if len(text) <= most {
		return text
	}
	half := (most - len("...")) / 2
	return strings.ToValidUTF8(text[:half]+"..."+text[len(text)-half:], "")
}
