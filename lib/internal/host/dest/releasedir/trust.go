package releasedir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
)

// maxLinks is how many symlinks one path may pass, as in Linux.
const maxLinks = 40

// resolver follows only those symlinks that cannot make this process write where their maker could not.
type resolver struct{ links int }

// resolve returns the real path of at, which is relative to the real directory base. It need not exist.
func resolve(base, at string) (string, error) { return new(resolver).walk(base, at) }

func (r *resolver) walk(dir, at string) (string, error) {
	if filepath.IsAbs(at) {
		dir = "/"
	}
	for name := range strings.SplitSeq(at, "/") {
		path := filepath.Join(dir, name)
		info, err := dirfd.Cwd.Lstat(path)
		if err == nil && info.Type() == unix.S_IFLNK {
			path, err = r.follow(path, info)
		} else if errors.Is(err, unix.ENOENT) {
			err = nil
		} else if err != nil {
			err = &fs.PathError{Op: "read", Path: path, Err: err}
		}
		if err != nil {
			return "", err
		}
		dir = path
	}
	return dir, nil
}

func (r *resolver) follow(path string, link dirfd.Info) (string, error) {
	r.links++
	if r.links > maxLinks {
		return "", fmt.Errorf("follow %s: %w", path, unix.ELOOP)
	}
	text, err := os.Readlink(path)
	if again, _ := dirfd.Cwd.Lstat(path); err != nil || again != link {
		return "", fmt.Errorf("%s changed while it was read", path)
	}
	target, err := r.walk(filepath.Dir(path), text)
	if err != nil {
		return "", err
	}
	there, err := dirfd.Cwd.Lstat(target)
	if err != nil {
		return "", hint.With(fmt.Errorf("%s is a symlink to nothing", path), "create or mount %s", target)
	}
	parent, _ := dirfd.Cwd.Lstat(filepath.Dir(path))
	unplanted := trusted(link.UID) || trusted(parent.UID) && parent.Mode&0o022 == 0
	if !unplanted && !mayWrite(link, there) {
		err := fmt.Errorf("%s is a symlink of user %d to %s, which is not that user's", path, link.UID, target)
		return "", hint.With(err, "if it is meant to be there: chown -h %d %s, or let user %d write to %s",
			os.Geteuid(), path, link.UID, target)
	}
	return target, nil
}

// mayWrite reports whether the owner of link could change target without this process's help.
func mayWrite(link, target dirfd.Info) bool {
	switch {
	case target.UID == link.UID:
		return true
	case target.Mode&0o002 != 0 && target.Mode&unix.S_ISVTX == 0: // a sticky directory protects others' entries
		return true
	default:
		return target.Mode&0o020 != 0 && (target.GID == link.GID || inGroup(link.UID, target.GID))
	}
}

func inGroup(uid, gid uint32) bool {
	account, err := user.LookupId(fmt.Sprint(uid))
	if err != nil {
		return false
	}
	groups, _ := account.GroupIds()
	return slices.Contains(groups, fmt.Sprint(gid))
}

func trusted(uid uint32) bool { return uid == 0 || int(uid) == os.Geteuid() }

// locate returns the real path of dest, or of a name in it. Only root is wary of the symlinks
// on the way there: other users often share a dest, and its links, with their colleagues.
func (d Dest) locate(name string) (string, error) { return d.locateFrom("/", d.join(name)) }

func (d Dest) locateFrom(base, at string) (string, error) {
	if os.Geteuid() == 0 {
		return resolve(base, at)
	}
	if !filepath.IsAbs(at) {
		at = filepath.Join(base, at)
	}
	return tree.Resolve(at), nil
}

// openReal opens a directory whose path had no symlinks, and fails if it has one by now.
// With create, it makes the directories that are missing.
func (d Dest) openReal(path string, create bool) (dirfd.Dir, error) {
	base := "/"
	if os.Geteuid() != 0 { // a plain user may be unable to read the directories above
		base = path
		for base != "/" && unix.Access(base, unix.R_OK) != nil {
			base = filepath.Dir(base)
		}
	}
	rest := strings.TrimPrefix(path, base)
	dir, err := dirfd.Cwd.OpenDir(base)
	for name := range strings.FieldsFuncSeq(rest, func(r rune) bool { return r == '/' }) {
		if err != nil {
			break
		}
		parent := dir
		dir, err = parent.OpenDir(name)
		if create && errors.Is(err, unix.ENOENT) {
			dir, err = d.mkdir(parent, name)
		}
		parent.Close()
	}
	if err != nil {
		return 0, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return dir, nil
}

// mkdir makes a directory that every user can pass, whatever the umask. The group
// can write to it if the umask allows, and a setgid parent passes on its group and that bit.
func (d Dest) mkdir(parent dirfd.Dir, name string) (dirfd.Dir, error) {
	err := parent.Mkdir(name, 0o775)
	if errors.Is(err, unix.EEXIST) {
		return parent.OpenDir(name)
	} else if err == nil {
		err = d.sync(parent.Self())
	}
	if err != nil {
		return 0, err
	}
	dir, err := parent.OpenDir(name)
	if err != nil {
		return 0, err
	}
	info, err := dir.Self().Stat()
	if err == nil && info.Mode&0o755 != 0o755 && trusted(info.UID) {
		err = dir.Self().Chmod(info.Mode | 0o755)
	}
	if err != nil {
		dir.Close()
	}
	return dir, err
}

// makeDir makes dest, or a directory in it, and returns its real path.
func (d Dest) makeDir(name string) (string, error) {
	path, err := d.locate(name)
	if err != nil {
		return "", err
	}
	dir, err := d.openReal(path, true)
	if err == nil {
		dir.Close()
	}
	return path, err
}

func (d Dest) sync(f dirfd.File) error {
	if d.NoFsync {
		return nil
	}
	return f.Sync()
}
