package fleet_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/fleet"
)

func announcing(id, release string) *fleet.Announcement {
	return &fleet.Announcement{Identity: fleet.Identity{ID: id, Release: release}}
}

func TestOnceRunsStayBoundedAndRememberWhatTheyDrop(t *testing.T) {
	var v fleet.View
	states := []fleet.OnceState{fleet.OnceDone, fleet.OnceFailed, fleet.OnceUnknown, fleet.OnceOpen}
	idOf := func(i int) fleet.OnceID { return fleet.OnceID{Release: fmt.Sprintf("%012d", i), Number: 1} }
	const releases = 5000
	for i := range releases {
		v.Once.Put(fleet.OnceRun{OnceID: idOf(i), Hook: "pre hook 1 (migrate)", State: states[i%4]})
		if i%2 == 0 {
			v.Once.Start(idOf(i).Release, "pre hook 1 (migrate)")
		}
	}
	if data, _ := json.Marshal(v.Once); len(data) > 48<<10 {
		t.Errorf("the document has %d bytes", len(data))
	}
	for i := releases - 2000; i < releases; i++ {
		id := idOf(i)
		if got := v.Once.Find(id, "", announcing("new", id.Release)).State; got != states[i%4] {
			t.Fatalf("release %d is %s, want %s", i, got, states[i%4])
		}
		if _, _, found := v.Irreversible([]string{"other", id.Release}); found != (i%2 == 0) {
			t.Fatalf("release %d: irreversible is %v", i, found)
		}
	}
}

func TestWhichAnnouncementsAFailedRunBars(t *testing.T) {
	id := fleet.OnceID{Release: "r", Number: 1}
	rollback, resume := announcing("b", "r"), announcing("b", "r")
	rollback.Rollback = true
	resume.Resume, resume.Past = true, []fleet.Identity{{ID: "a", Release: "r"}}
	for name, c := range map[string]struct {
		archives []string // of the run, if a template chooses them
		archive  string   // of the host that asks
		an       *fleet.Announcement
		halts    bool
		found    bool
	}{
		"its own":                         {nil, "", announcing("a", "r"), true, true},
		"the release again":               {nil, "", announcing("b", "r"), true, true},
		"a rollback":                      {nil, "", rollback, false, true},
		"another archive of the same one": {[]string{"amd"}, "arm", announcing("a", "r"), true, true},
		"another archive after a resume":  {[]string{"amd"}, "arm", resume, true, true},
		"a new build":                     {[]string{"41"}, "42", announcing("b", "r"), false, false},
		"the same build again":            {[]string{"41"}, "41", announcing("b", "r"), false, true},
	} {
		v := fleet.View{Announcement: c.an}
		v.Once.Put(fleet.OnceRun{OnceID: id, Archives: c.archives, Announcement: "a", State: fleet.OnceFailed})
		halts, found := v.Outcome("").Decision.Halt != "", v.Once.Find(id, c.archive, c.an).Unsettled()
		if halts != c.halts || found != c.found {
			t.Errorf("%s: halts is %v, and found is %v", name, halts, found)
		}
	}
}
