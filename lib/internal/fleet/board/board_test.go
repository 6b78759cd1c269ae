package board_test

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/internal/fleet/fleettest"
	"github.com/stretcher/stretcher/lib/job"
)

const key = "deploy/web"

// fixture is app web, with one healthy host.
type fixture struct {
	*testing.T
	board.App
	world *fleettest.World
}

func newFixture(t *testing.T) fixture {
	world := fleettest.New()
	world.Edit("a1", func(n *fleettest.Node) { n.Service, n.Passing = "web", true })
	return fixture{t, board.On(world.Client("a1", nil), "web"), world}
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func urlOf(release string) string { return "file:///" + release + ".yml" }

// push announces a release as st-push does, and returns the job that a host's watch would get.
func (f fixture) push(release string) (*fleet.Announcement, *job.Record) {
	an := &fleet.Announcement{ManifestURL: urlOf(release)}
	an.Release, an.Triggers = release, []job.Event{{Source: job.ConsulKey, Name: key}}
	f.must(f.Announce(f.Context(), an, an.ManifestURL, false))
	return an, f.watched(release)
}

func (f fixture) watched(release string) *job.Record {
	entry, err := f.Board.Get(f.Context(), key)
	f.must(err)
	trigger := &job.Event{Source: job.ConsulKey, Name: key, ID: strconv.FormatUint(entry.Version, 10)}
	return &job.Record{Event: trigger, Release: release, ManifestURL: urlOf(release), Manifest: &job.Manifest{}}
}

func (f fixture) join(rec *job.Record) (*fleet.Announcement, string) {
	current, id, err := f.Join(f.Context(), rec)
	f.must(err)
	return current, id
}

func (f fixture) view() *board.View {
	v, err := f.View(f.Context(), fleet.Population{})
	f.must(err)
	return v
}

func (f fixture) report(an *fleet.Announcement, status job.Status) {
	r := fleet.Report{Announcement: an.ID, Release: an.Release, Phase: fleet.Done, Status: status}
	f.must(f.PutReport(f.Context(), "a1", r))
}

func (f fixture) wantCompleted(want ...string) {
	f.Helper()
	list, err := f.Proven(f.Context())
	f.must(err)
	var got []string
	for _, c := range list {
		got = append(got, c.Release)
	}
	if !slices.Equal(got, want) {
		f.Fatalf("completed: %v, want %v", got, want)
	}
}

func TestALateTriggerFindsItsOwnAnnouncement(t *testing.T) {
	f := newFixture(t)
	first, late := f.push("v1")
	second, _ := f.push("v2")
	if current, id := f.join(late); id != first.ID || current.ID != second.ID {
		t.Fatalf("joined %s while %s is current; want %s and %s", id, current.ID, first.ID, second.ID)
	}
}

func TestTheFirstHostAnnouncesABareWriteAndTheNextJoinsIt(t *testing.T) {
	f := newFixture(t)
	pushed, _ := f.push("v1")
	f.must(board.WriteKey(t.Context(), f.Board, key, urlOf("v2")))
	current, id := f.join(f.watched("v2"))
	if id != current.ID || id == pushed.ID || current.Release != "v2" {
		t.Fatalf("joined %s of %+v", id, current)
	}
	if _, again := f.join(f.watched("v2")); again != id {
		t.Fatalf("the second host joined %s, not %s", again, id)
	}
}

func TestOnlyAReleaseThatEveryHostHasIsCompleted(t *testing.T) {
	f := newFixture(t)
	for i, status := range []job.Status{job.Deployed, job.Failed, job.Deployed} {
		an, _ := f.push("v" + strconv.Itoa(i+1))
		f.report(an, status)
		f.must(f.NoteCompletion(t.Context(), f.view()))
	}
	f.wantCompleted("v1", "v3")
}
