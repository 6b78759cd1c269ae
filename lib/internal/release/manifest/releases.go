package manifest

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretcher/stretcher/lib/job"
)

const defaultKeep = 5

func checkKeep(m *job.Manifest) error {
	if m.Keep == nil && m.Src != "" && m.SyncStrategy == job.Symlink {
		m.Keep = new(defaultKeep)
	}
	if m.Keep != nil && *m.Keep < 1 {
		return invalid("keep", "is less than 1", "it counts the live release too")
	}
	return nil
}

func checkShared(m *job.Manifest) error {
	if len(m.Shared) > 0 && m.SyncStrategy != job.Symlink {
		return invalid("shared", "needs sync_strategy symlink", "set that, or protect these paths with excludes")
	}
	var clean []string
	for _, entry := range m.Shared {
		at := path.Clean(strings.TrimLeft(entry, "/"))
		switch {
		case !filepath.IsLocal(at) || at == "." || strings.Contains(at, "\x00"):
			return invalid("shared", "has a path that is not inside the release",
				"give each from the top of the archive, such as log/")
		case strings.ContainsAny(at, "*?"):
			return invalid("shared", "has a pattern, where a path belongs", "name each file, or their directory")
		}
		if strings.HasSuffix(entry, "/") {
			at += "/"
		}
		if slices.Contains(clean, at) {
			continue
		}
		if slices.ContainsFunc(clean, func(other string) bool { return inside(at, other) || inside(other, at) }) {
			return invalid("shared", "has one path inside another", "list only the outer one")
		}
		clean = append(clean, at)
	}
	m.Shared = clean
	return nil
}

func inside(inner, outer string) bool {
	return strings.HasPrefix(path.Clean(inner)+"/", path.Clean(outer)+"/")
}

func checkRollback(m *job.Manifest) error {
	switch strings.ToLower(string(m.Rollback)) {
	case "", "off", "false", "no": // YAML 1.1 tools rewrite off as false
		m.Rollback = ""
		return nil
	case string(job.RollbackAuto):
		m.Rollback = job.RollbackAuto
	default:
		return invalid("rollback", "is neither auto nor off",
			"commands to run in a rollback go under commands.rollback")
	}
	if m.Src == "" {
		return invalid("rollback", "needs src: commands alone leave no release to restore",
			"undo them in commands.failure")
	} else if m.SyncStrategy == job.Move {
		return invalid("rollback", "does not work with sync_strategy mv, which leaves no release to restore",
			"use sync_strategy: symlink")
	}
	return nil
}
