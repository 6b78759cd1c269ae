package simulation

import (
	"errors"
	"fmt"
	"time"

	"github.com/stretcher/stretcher/lib/internal/fleet/rollout"
	"github.com/stretcher/stretcher/lib/job"
)

// migration is the truth about a release's once hook.
type migration struct {
	fails   bool
	runs    int
	retries int  // that an operator has asked for
	done    bool // it has succeeded, or an operator has said so
}

// commands gives the manifest its pre hooks, of which the first may be a once hook.
func (s *simulation) commands() (c job.Commands) {
	hooks := make([]job.Hook, len(s.pre))
	for i := range hooks {
		hooks[i].Run, hooks[i].Once = fmt.Sprint("hook ", i), s.once && i == 0
	}
	c.SetHooks(job.PreHooks, hooks)
	return c
}

// migrate is the place of the once hook. It reports whether this host has started the hook.
func (d *deploy) migrate() (started bool, err error) {
	m := &d.release.migration
	run := func() error {
		started = true
		d.step("starts the once hook of "+d.release.id, func() {
			m.runs++
			if m.runs > 1+m.retries {
				d.sim.violate(fmt.Sprintf("%s repeats the once hook of %s", d.name, d.release.id))
			}
		})
		d.wait(time.Second, 10*time.Second)
		if d.sim.is(func() bool { return m.fails && m.runs == 1 }) {
			return errors.New("the migration failed")
		}
		d.step("ends the once hook", func() { m.done = true })
		return nil
	}
	hook := rollout.SharedHook{List: job.PreHooks, Label: "migrate"}
	hook.Prepare = func() (func() error, error) { return run, nil }
	if err := d.fleet.RunShared(d.ctx, hook); err != nil {
		return started, err
	}
	d.step("is past the once hook", func() {
		if !m.done && !d.release.proven {
			d.sim.violate(fmt.Sprintf("%s goes on before the once hook of %s has succeeded", d.name, d.release.id))
		}
	})
	return started, nil
}

// settleOnce makes the decision that a resume needs after a once hook has failed, or its runner was lost.
func (s *simulation) settleOnce(a *app) {
	run := s.view(a).UnsettledOnce()
	if run == nil {
		return
	}
	m, retry := &a.releases[run.Release].migration, choose(s, true, false)
	s.step("operator", fmt.Sprintf("decides on the once hook of %s: retry %t", run.Release, retry), func() {
		s.must(s.board(a).SettleOnce(s.t.Context(), run.Release, retry))
		if retry {
			m.retries++
		} else {
			m.done = true
		}
	})
}
