package apply

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/host/hook"
	"github.com/stretcher/stretcher/lib/job"
)

// hookDir resolves a hook's dir. Nothing takes the place of a missing one: the command could do harm elsewhere.
func (r release) hookDir(list job.HookList, dir string) (string, error) {
	path, relative := dir, !filepath.IsAbs(dir)
	if relative {
		base := cmp.Or(r.dir, r.manifest.Dest)
		if base == "" || r.dir == "" && r.manifest.SyncStrategy == job.Symlink {
			return "", fmt.Errorf("dir %s is relative to the release, which has no directory on this host", dir)
		}
		path = filepath.Join(base, dir)
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && relative && r.dir == "" && list == job.PreHooks:
		return "", hint.With(fmt.Errorf("dir %s does not exist before the sync", path),
			"pre sees the new release's files only with sync_strategy: symlink; use that, or move the hook to post")
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("dir %s does not exist", path)
	case err != nil:
		return "", fmt.Errorf("dir: %w", err)
	case !info.IsDir():
		return "", fmt.Errorf("dir %s is not a directory", path)
	}
	return path, nil
}

// checkUsers finds a hook that cannot run as its user, while the host is still as it was.
// An unknown user gets only a warning if an earlier hook may create it.
func (h *hooks) checkUsers(m *job.Manifest) error {
	check := func(label string, spec job.Hook, earlierHooks int) error {
		if spec.User == "" {
			return nil
		}
		_, err := hook.LookupUser(spec.User)
		if errors.Is(err, hook.ErrUnknown) && earlierHooks > 0 {
			h.log.Warnf("%s: %v, so an earlier hook must create it", label, err)
		} else if err != nil {
			return fmt.Errorf("%s: %w", label, err)
		}
		return nil
	}
	earlier := 0 // the pre and post hooks that come before a list
	for _, list := range job.HookLists() {
		if list == job.RollbackHooks && m.Rollback != job.RollbackAuto {
			continue
		}
		specs := m.Commands.Hooks(list)
		for i, spec := range specs {
			if err := check(hook.Label(list, i, spec), spec, earlier+i); err != nil {
				return err
			}
		}
		if list == job.PreHooks || list == job.PostHooks {
			earlier += len(specs)
		}
	}
	if m.Health == nil {
		return nil
	}
	return check("health check", m.Health.Hook(), earlier)
}
