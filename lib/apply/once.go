package apply

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/fleet/rollout"
	"github.com/stretcher/stretcher/lib/internal/host/hook"
	"github.com/stretcher/stretcher/lib/job"
)

// runHook runs one of the job's own pre or post hooks. One with once or irreversible goes through the fleet.
// withheld says that the fleet has kept this host from starting the hook.
func (d *deploy) runHook(ctx context.Context, list job.HookList, i int, spec job.Hook) (withheld bool, err error) {
	if !spec.Once && !spec.Irreversible || !rollout.SharesHooks(d.rec) {
		d.ranHook = true
		return false, d.hooks.runAt(ctx, d.release(), list, i, spec)
	}
	label, started := hook.Label(list, i, spec), false
	prepare := func() (func() error, error) {
		r, err := d.releaseForShared(ctx, list, spec)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", label, err)
		}
		one, err := d.hooks.hook(r, list, spec)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", label, err)
		}
		return func() error {
			started, d.ranHook = true, true
			return d.hooks.runOne(ctx, label, one)
		}, nil
	}
	err = d.fleet.runShared(ctx, rollout.SharedHook{List: list, Index: i, Label: label, Prepare: prepare})
	if spec.Irreversible && (started || err == nil) {
		d.irreversible = label
	}
	return err != nil && !started, err
}

// releaseForShared gives a once hook in pre the new release's files, whatever the strategy.
// In dest it would run the old release's migration, and that would count as the one run.
func (d *deploy) releaseForShared(ctx context.Context, list job.HookList, spec job.Hook) (r release, err error) {
	r = d.release()
	if spec.Once && list == job.PreHooks && spec.Dir != "" && !filepath.IsAbs(spec.Dir) {
		r.dir, err = d.dest.Unpacked(ctx)
	}
	if err != nil {
		return r, hint.With(fmt.Errorf("unpack the release for it: %w", err),
			"use sync_strategy: symlink, or move the hook to post")
	}
	return r, nil
}

// runPost runs the job's post hooks, up to the first failure.
func (d *deploy) runPost(ctx context.Context) error {
	for i, spec := range d.rec.Manifest.Commands.Hooks(job.PostHooks) {
		if _, err := d.runHook(ctx, job.PostHooks, i, spec); err != nil {
			return err
		}
	}
	return nil
}
