package dest

import (
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/host/dest/releasedir"
	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/internal/release/exclude"
	"github.com/stretcher/stretcher/lib/job"
)

// Empty reports whether a host has no release at all where a manifest deploys.
// If each release has a new dest under releases/, an earlier one there counts.
func Empty(m *job.Manifest) bool {
	switch {
	case m.Dest == "":
		return false
	case m.SyncStrategy == job.Symlink:
		return blank(releasedir.Dest{Path: m.Dest}.Current())
	default:
		return blank(state.Scope(m.Dest))
	}
}

// Emptied reports whether a synced dest has lost all files of the release that its history takes for live.
// What that release excludes does not count, since a running service writes its logs again at once.
func Emptied(history state.History) bool {
	live, known := history.Last(func(d state.Deploy) bool { return d.Seq == history.Live })
	if !known || live.Dir != "" {
		return false
	}
	patterns := live.Protects
	if patterns == nil && live.Manifest != nil && live.Manifest.SyncStrategy == job.Rsync {
		patterns = live.Manifest.Excludes
	}
	rules, _, err := exclude.New(nil, patterns)
	return blank(history.Dest) ||
		err == nil && len(patterns) > 0 && onlyExcluded(dirfd.Cwd, history.Dest+"/.", "", rules)
}

// onlyExcluded reports whether a directory in dest has entries, and has them only because rules protect them.
// prefix is its path in dest, with a final slash.
func onlyExcluded(parent dirfd.Dir, name, prefix string, rules *exclude.Filter) bool {
	dir, err := parent.OpenDir(name)
	if err != nil {
		return false
	}
	defer dir.Close()
	names, err := dir.Names()
	if err != nil || len(names) == 0 {
		return false
	}
	for _, name := range names {
		info, err := dir.Lstat(name)
		if errors.Is(err, unix.ENOENT) || incidental(name) || rules.Excluded(prefix+name, info.IsDir()) {
			continue
		}
		if !info.IsDir() || !onlyExcluded(dir, name, prefix+name+"/", rules) {
			return false
		}
	}
	return true
}

// incidental reports whether this toolkit or a new filesystem makes entries of this name.
func incidental(name string) bool {
	return name == "lost+found" || strings.HasPrefix(name, ".stretcher-")
}

// blank reports whether a directory is missing, or holds only incidental entries.
// One that cannot be read is not blank: a service may be running from it.
func blank(dir string) bool {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
	}
	defer func() { _ = f.Close() }()
	for {
		names, err := f.Readdirnames(1)
		if err != nil {
			return errors.Is(err, io.EOF)
		}
		if !incidental(names[0]) {
			return false
		}
	}
}
