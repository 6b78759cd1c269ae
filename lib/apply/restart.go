package apply

import (
	"context"
	"fmt"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/host/dest"
)

// chooseRestart turns a job that asks for a restart into one, if its release is live and has
// succeeded here. Any other host, such as a new one, deploys the release in the usual way.
func (d *deploy) chooseRestart() error {
	live, ok := dest.Live(d.memory.dir, d.memory.history)
	if !d.rec.Restart || !ok || !live.Good() || live.Release != d.rec.Release {
		return nil
	}
	if live.ArchiveID != d.rec.Manifest.ArchiveID() {
		return hint.With(fmt.Errorf("release %s now names another archive than the live one", live.Release),
			"a restart changes no files; announce the release with st-push to deploy that archive")
	}
	d.restarts, d.dest = true, unchanged{d.dest}
	return nil
}

// unchanged is a Dest whose live files stay as they are. The hooks run in the live release's directory.
type unchanged struct{ dest.Dest }

func (unchanged) Stage(context.Context, dest.Request) error { return nil }
func (unchanged) Recheck(context.Context, bool) error       { return nil }
func (unchanged) Finish(bool)                               {}
func (unchanged) Protects() []string                        { return nil }
func (u unchanged) Staged() dest.Dir                        { return u.Live() }
