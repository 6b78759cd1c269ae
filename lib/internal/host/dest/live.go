package dest

import (
	"os"

	"github.com/stretcher/stretcher/lib/internal/host/dest/releasedir"
	"github.com/stretcher/stretcher/lib/internal/host/state"
)

// Replaced returns the release directory that was live before Commit, whoever made it so, or before the
// failed deploys that led up to it. It has no Name if it is outside releases/, and is zero if there is none.
func Replaced(d Dest) Dir {
	switch d := d.(type) {
	case *durable:
		return Replaced(d.Dest)
	case *symlink:
		if dir := d.find(d.fallback); dir.Path != "" && !blank(dir.Path) {
			return dir
		}
	}
	return Dir{}
}

// Live returns the deploy whose files a dest holds now. It goes by the disk first: an emptied dest
// holds none, and a link that was moved by hand counts for where it points. No lock is needed.
func Live(dir state.Dir, history state.History) (state.Deploy, bool) {
	if history.Dest == "" {
		return state.Deploy{}, false
	}
	releases := releasedir.Dest{Path: history.Dest}
	if name, linked := releases.Live(); linked {
		deploy, known := history.Last(func(d state.Deploy) bool { return name != "" && d.Dir == name })
		if !known { // the history is lost, or has not been saved yet
			deploy = state.Deploy{Dir: name, Release: releasedir.ReleaseOf(name)}
		}
		return deploy, deploy.Release != "" && !blank(releases.Current())
	}
	if claim := dir.Claimed(history.Dest); claim != nil && claim.PID != os.Getpid() && claim.MayHaveCommitted() {
		return state.Deploy{}, false
	}
	deploy, known := history.Last(func(d state.Deploy) bool { return d.Seq == history.Live })
	return deploy, known && deploy.Dir == "" && !Emptied(history)
}
