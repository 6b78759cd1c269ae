package apply

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/host/tree"
)

func TestAListingIsSmallAndItsDigestCoversAll(t *testing.T) {
	changes := []tree.Change{{Action: tree.Add, Path: "lib/"}}
	for i := range 10000 {
		path := fmt.Sprintf("lib/%s%05d", strings.Repeat("語", 99), i)
		changes = append(changes, tree.Change{Action: tree.Add, Path: path})
	}
	changes = append(changes, tree.Change{Action: tree.Delete, Path: "old"})
	l := list(changes)
	if data, _ := json.Marshal(l); len(data) > 450 || l.Len() != 10001 || l.Paths[0] != "- old" {
		t.Errorf("%d bytes: %s", len(data), data)
	}
	changes[5000].Action = tree.Update
	if list(changes).Digest == l.Digest {
		t.Error("another list has the same digest")
	}
}

func TestOnlyDriftThatTheReleaseUndoesCounts(t *testing.T) {
	drift := []tree.Change{{Action: tree.Add, Path: "kept"}, {Action: tree.Update, Path: "lost"}}
	got := list(undoneBy([]tree.Change{{Action: tree.Delete, Path: "lost"}}, drift)).Paths
	if !slices.Equal(got, []string{"~ lost"}) {
		t.Errorf("got %q", got)
	}
}
