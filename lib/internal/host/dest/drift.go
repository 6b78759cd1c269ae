package dest

import (
	"context"
	"fmt"

	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/job"
)

// Drift lists what has been added, changed and deleted in the place of d since the live deploy
// put its release there. It writes nothing, and leaves what d has staged alone.
func Drift(ctx context.Context, d Dest, live state.Deploy) ([]tree.Change, error) {
	place, hasFiles := d.(*durable)
	if !hasFiles {
		return nil, nil
	}
	if live.Manifest == nil || live.Archive == nil {
		return nil, fmt.Errorf("the host has not kept the manifest of release %s", live.Release)
	}
	m := *live.Manifest
	m.Dest = place.path
	old, err := Open(place.host, &job.Record{Release: live.Release, Manifest: &m, Archive: live.Archive})
	if err != nil {
		return nil, fmt.Errorf("open release %s: %w", live.Release, err)
	}
	defer old.Close()
	repair, err := old.Compare(ctx, Request{})
	if err != nil {
		return nil, fmt.Errorf("compare with release %s: %w", live.Release, err)
	}
	// What a repair would add has been deleted, and the reverse.
	cause := map[tree.Action]tree.Action{tree.Add: tree.Delete, tree.Update: tree.Update, tree.Delete: tree.Add}
	var drift []tree.Change
	for _, change := range repair.Changes {
		if action, differs := cause[change.Action]; differs {
			drift = append(drift, tree.Change{Action: action, Path: change.Path})
		}
	}
	return drift, nil
}
