package apply

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/record"
	"github.com/stretcher/stretcher/lib/internal/host/health"
	"github.com/stretcher/stretcher/lib/internal/host/hook"
	"github.com/stretcher/stretcher/lib/job"
)

// release is what hooks are told that they run for. In a rollback it is not the job's.
type release struct {
	id, url  string
	manifest *job.Manifest
	dir      string // its name in dest/releases, with the symlink strategy
	previous string // the release that it replaces
}

// runHooks runs a list in order, up to the first failure.
func (d *deploy) runHooks(ctx context.Context, r *release, list string, commands []string) error {
	for i, command := range commands {
		if err := d.runHook(ctx, hook.Label(list, i, command), d.hook(r, list, command)); err != nil {
			return err
		}
	}
	return nil
}

func (d *deploy) runHook(ctx context.Context, label string, h hook.Hook) error {
	d.log.Infof("running %s", label)
	if err := h.Run(ctx); err != nil {
		return fmt.Errorf("%s: %w", label, err)
	}
	return nil
}

// notify runs the success or the failure hooks, which cannot change the outcome.
func (d *deploy) notify(signalled context.Context, verdict string) {
	if d.rec.Manifest == nil || d.DryRun {
		return
	}
	list, commands := "failure", d.rec.Manifest.Commands.Failure
	if d.rec.Status == job.Deployed {
		list, commands = "success", d.rec.Manifest.Commands.Success
	}
	ctx, cancel := outlast(signalled, time.Duration(d.GracePeriod))
	defer cancel()
	for i, command := range commands {
		h := d.hook(d.release, list, command)
		h.Env = append(h.Env, "STRETCHER_STATUS="+string(d.rec.Status))
		h.Stdin = io.MultiReader(d.transcript.Reader(), strings.NewReader(d.log.Command()+": "+verdict+"\n"))
		h.Stdout = d.hookStdout
		d.log.Warn(d.runHook(ctx, hook.Label(list, i, command), h))
	}
}

// checkHealth passes a release that has no health check.
func (d *deploy) checkHealth(ctx context.Context, r *release) error {
	h := r.manifest.Health
	if h == nil {
		return nil
	}
	probe := health.HTTP(h.URL)
	if h.URL == "" {
		probe = d.hook(r, "health", h.Command).Run
	}
	d.log.Infof("checking health")
	if err := health.Await(ctx, *h, probe); err != nil {
		return fmt.Errorf("health check: %w", err)
	}
	return nil
}

func (d *deploy) hook(r *release, list, command string) hook.Hook {
	return hook.Hook{
		Command: command, Env: d.hookEnv(r), Stderr: d.log.Output(list),
		Timeout: time.Duration(cmp.Or(r.manifest.Commands.Timeout, d.HookTimeout)),
	}
}

// hookEnv sets every variable, if only to nothing: this process may itself be run by a hook.
func (d *deploy) hookEnv(r *release) []string {
	m := r.manifest
	env := slices.DeleteFunc(slices.Clone(d.process.Environ), func(v string) bool { return strings.HasPrefix(v, "STRETCHER_STATUS=") })
	for _, name := range slices.Sorted(maps.Keys(m.Commands.Env)) {
		env = append(env, name+"="+m.Commands.Env[name])
	}
	if index := d.process.Getenv("CONSUL_INDEX"); index != "" {
		env = append(env, record.OuterIndex+"="+index)
	}
	var eventID, dir string
	if r.dir != "" {
		dir = d.layout().Dir(r.dir)
	}
	if d.rec.Event != nil {
		eventID = d.rec.Event.ID
	}
	return append(env,
		"STRETCHER_DEST="+m.Dest,
		"STRETCHER_RELEASE="+r.id,
		"STRETCHER_RELEASE_DIR="+dir,
		"STRETCHER_PREVIOUS_RELEASE="+r.previous,
		"STRETCHER_MANIFEST_URL="+r.url,
		"STRETCHER_EVENT_ID="+eventID,
	)
}
