// Package state keeps what a host remembers between deploys: locks, the history
// of each dest, and the events that it has handled.
package state

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/stretcher/stretcher/lib/internal/command/atomicfile"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
)

// version is the format of every file here.
const version = 1

// Dir is a state directory. Any number of processes may use it at once.
type Dir struct {
	Path    string
	Log     *logging.Logger
	NoFsync bool
}

// path returns the file for a key, which may be any text.
func (s Dir) path(folder, key, extension string) string {
	sum := sha256.Sum256([]byte(key))
	return filepath.Join(s.Path, folder, hex.EncodeToString(sum[:16])+extension)
}

type document interface{ History | memory }

// read returns the zero value for a file that is missing or damaged: state is
// not worth failing a deploy for. A later release's file is an error, since
// going on would overwrite it.
func read[T document](s Dir, path string) (T, error) {
	var doc, zero T
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return zero, nil
	} else if err != nil {
		return zero, fmt.Errorf("read state: %w", err)
	}
	var head struct{ Version int }
	err = json.Unmarshal(data, &head)
	if head.Version > version {
		err := fmt.Errorf("read state: %s has version %d, and this release reads %d", path, head.Version, version)
		return zero, hint.With(err, "upgrade again, or delete the file")
	}
	if err == nil {
		err = json.Unmarshal(data, &doc)
	}
	if err != nil {
		s.Log.Warnf("ignoring the damaged state file %s: %v", path, err)
		return zero, nil
	}
	return doc, nil
}

// write replaces a file by rename. The caller holds the lock that covers it.
func write[T document](s Dir, path string, doc T) error {
	data, err := json.Marshal(doc)
	if err == nil {
		err = replace(path, append(data, '\n'), !s.NoFsync)
	}
	if err != nil {
		return fmt.Errorf("save state: %w", err)
	}
	return nil
}

// replace always uses the same temporary name, so crashes leave no pile of them.
func replace(path string, data []byte, durable bool) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(path, data, atomicfile.Options{Temp: path + ".new", Perm: 0o600, Sync: durable})
}

// Scope is the directory that all releases of an app share. That is dest itself,
// or its parent if each release has a new dest in a directory named releases.
func Scope(dest string) string {
	if parent := filepath.Dir(dest); filepath.Base(parent) == "releases" {
		return parent
	}
	return dest
}

func gone(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}
