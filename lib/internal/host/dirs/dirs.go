// Package dirs finds and creates the state and cache directories.
package dirs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

type kind struct{ name, system, xdg, underHome string }

// State returns the state directory as an absolute path, creating it if need be.
func State(flag string, getenv func(string) string) (string, error) {
	return kind{"state", "/var/lib/stretcher", "XDG_STATE_HOME", ".local/state"}.open(flag, getenv)
}

// Cache returns the cache directory as an absolute path, creating it if need be.
func Cache(flag string, getenv func(string) string) (string, error) {
	return kind{"cache", "/var/cache/stretcher", "XDG_CACHE_HOME", ".cache"}.open(flag, getenv)
}

func (k kind) open(dir string, getenv func(string) string) (string, error) {
	var err error
	if dir == "" {
		dir, err = k.defaultPath(os.Geteuid(), getenv, "/var/tmp")
	}
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return "", hint.With(fmt.Errorf("open the %s directory: %w", k.name, err),
			"choose another with --%s-dir", k.name)
	}
	return dir, nil
}

func (k kind) defaultPath(uid int, getenv func(string) string, tmp string) (string, error) {
	if uid == 0 {
		return k.system, nil
	}
	// A service user often inherits root's HOME, or has none.
	if home := getenv("HOME"); filepath.IsAbs(home) {
		if info, err := os.Stat(home); err == nil && ownedDir(info, uid) && info.Mode()&0o200 != 0 {
			if base := getenv(k.xdg); filepath.IsAbs(base) {
				return filepath.Join(base, "stretcher"), nil
			}
			return filepath.Join(home, k.underHome, "stretcher"), nil
		}
	}
	// Any user could have created this directory first, so it is used only if we own it and it is
	// private.
	base := filepath.Join(tmp, "stretcher-"+strconv.Itoa(uid))
	if err := os.Mkdir(base, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	info, err := os.Lstat(base)
	if err != nil {
		return "", err
	}
	if !ownedDir(info, uid) || info.Mode().Perm() != 0o700 {
		return "", fmt.Errorf("%s is not a directory of mode 0700 that this user owns", base)
	}
	return filepath.Join(base, k.name), nil
}

func ownedDir(info fs.FileInfo, uid int) bool {
	st, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.IsDir() && int(st.Uid) == uid
}
