package pack

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/job"
)

const commitLabel = "commit"

// parseLabels reads the values of --label. Of two with one key, the later wins.
func parseLabels(flags []string) (job.Labels, error) {
	labels := job.Labels{}
	for _, flag := range flags {
		key, value, ok := strings.Cut(flag, "=")
		if !ok {
			return nil, fmt.Errorf("--label %.80q is not KEY=VALUE", flag)
		}
		labels[key] = value
	}
	if err := manifest.CheckLabels(labels); err != nil {
		return nil, fmt.Errorf("--label: %w", err)
	}
	return labels, nil
}

// addLabels writes the labels into a filled manifest. Its own labels win over the defaults, and --label
// wins over both. An empty value removes a label.
func (k *packer) addLabels(filled []byte, defaults job.Labels) ([]byte, error) {
	own, err := manifest.OwnLabels(filled)
	if err != nil {
		return nil, fmt.Errorf("check %s: %w", k.manifestName(), err)
	}
	labels := job.Labels{}
	for _, layer := range []job.Labels{defaults, own, k.labels} {
		for key, value := range layer {
			variable := job.LabelVariable(key)
			maps.DeleteFunc(labels, func(old, _ string) bool { return job.LabelVariable(old) == variable })
			if value != "" {
				labels[key] = value
			}
		}
	}
	if maps.Equal(labels, own) {
		return filled, nil
	}
	return manifest.SetLabels(filled, labels)
}

// gitLabels returns the commit of the checkout that holds the input, or else the working directory.
func (k *packer) gitLabels(ctx context.Context) job.Labels {
	if _, given := k.labels[commitLabel]; given {
		return nil
	}
	dir := k.options.Dir
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		dir = filepath.Dir(dir)
	}
	for _, dir := range []string{dir, "."} {
		commit, err := k.gitCommit(ctx, dir)
		if err != nil {
			k.log.Warnf("the release gets no commit label: %v; give --label commit=ID", err)
			return nil
		} else if commit != "" {
			return job.Labels{commitLabel: commit}
		}
	}
	return nil
}

// gitCommit returns "" outside a checkout, in one that has no commit yet, and where git is not installed.
func (k *packer) gitCommit(ctx context.Context, dir string) (string, error) {
	git := exec.CommandContext(ctx, "git", "rev-parse", "--verify", "--quiet", "HEAD")
	git.Dir, git.Env = dir, slices.Concat(k.process.Environ, []string{"LC_ALL=C"})
	out, err := git.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		said, _, _ := strings.Cut(string(exit.Stderr), "\n")
		if said != "" && !strings.Contains(said, "not a git repository") {
			return "", errors.New("git says: " + said)
		}
	}
	return strings.TrimSpace(string(out)), nil
}
