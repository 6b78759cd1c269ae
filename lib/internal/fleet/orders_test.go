package fleet

import "testing"

func TestAPauseOutlastsResumesByTheOldPush(t *testing.T) {
	paused := Identity{ID: "paused", Release: "v2"}
	resumed := Identity{ID: "resumed", Release: "v2"}
	for name, c := range map[string]struct {
		resume bool
		past   []Identity
		want   bool
	}{
		"one resume":                {true, []Identity{paused}, true},
		"two resumes":               {true, []Identity{resumed, paused}, true},
		"a push without a pause":    {false, []Identity{paused}, false},
		"a new resume of such push": {true, []Identity{{ID: "pushed", Release: "v2", Ended: Halted}, paused}, false},
		"another release between":   {true, []Identity{resumed, {ID: "other", Release: "v3"}, paused}, false},
	} {
		an := &Announcement{Identity: Identity{ID: "now", Release: "v2"}, Resume: c.resume, Past: c.past}
		v := View{Announcement: an, Orders: Orders{Paused: []string{paused.ID}}}
		if got := v.StartsPaused(); got != c.want {
			t.Errorf("%s: StartsPaused is %t, want %t", name, got, c.want)
		}
	}
}
