package history

import (
	"strings"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/job"
)

func TestPickFindsAGoodReleaseOrSaysWhyNot(t *testing.T) {
	var history state.History
	history.Add(state.Deploy{Release: "aa11", Status: job.Deployed})
	history.Add(state.Deploy{Release: "aa22", Status: job.Deployed})
	history.Add(state.Deploy{Release: "bb33", Status: job.Failed})
	history.Live = history.Add(state.Deploy{Release: "cc44", Status: job.Deployed})

	for id, want := range map[string]string{"": "aa22", "aa1": "aa11", "CC": "cc44"} {
		if got, err := pick(history, id); err != nil || got.Release != want {
			t.Errorf("pick(%q) = %q, %v; want %s", id, got.Release, err, want)
		}
	}
	for id, want := range map[string]string{
		"aa": "could be release aa22 or aa11", "bb": "bb33 never succeeded", "dd": "no release dd",
	} {
		if _, err := pick(history, id); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("pick(%q) fails with %v; want %q", id, err, want)
		}
	}
}

func TestRollbacksInARowGoFurtherBack(t *testing.T) {
	var history state.History
	for _, release := range []string{"first", "second", "third"} {
		history.Live = history.Add(state.Deploy{Release: release, Status: job.Deployed})
	}
	for _, want := range []string{"second", "first"} {
		got, err := pick(history, "")
		if err != nil || got.Release != want {
			t.Fatalf("got %q, %v; want %s", got.Release, err, want)
		}
		history.Live = history.Add(state.Deploy{Release: got.Release, Status: job.Deployed, Origin: got.Seq})
	}
	if got, err := pick(history, ""); err == nil {
		t.Errorf("went back from the first release to %s", got.Release)
	}
}
