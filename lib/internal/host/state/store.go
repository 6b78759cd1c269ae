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

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

// version is the format of every file here.
const version = 1

// Store is a state directory. Any number of processes may use it at once.
type Store struct {
	Dir     string
	Log     *logging.Logger
	NoFsync bool
}

// path returns the file for a key, which may be any text.
func (s Store) path(folder, key, extension string) string {
	sum := sha256.Sum256([]byte(key))
	return filepath.Join(s.Dir, folder, hex.EncodeToString(sum[:16])+extension)
}

type document interface{ Dest | memory }

// read returns the zero value for a file that is missing or damaged: state is
// not worth failing a deploy for. A later release's file is an error, since
// going on would overwrite it.
func read[T document](s Store, path string) (T, error) {
	var doc, zero T
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return zero, nil
	} else if err != nil {
		return zero, fmt.Errorf("read state: %w", err)
	}
	var head struct{ Version int }
	if err = json.Unmarshal(data, &head); head.Version > version {
		return zero, hint.With(fmt.Errorf("read state: %s has version %d, and this release reads %d", path, head.Version, version),
			"upgrade again, or delete the file")
	} else if err == nil {
		err = json.Unmarshal(data, &doc)
	}
	if err != nil {
		s.Log.Warnf("ignoring the damaged state file %s: %v", path, err)
		return zero, nil
	}
	return doc, nil
}

// write replaces a file by rename. The caller holds the lock that covers it.
func write[T document](s Store, path string, doc T) error {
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
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil && durable {
		err = f.Sync()
	}
	if err := errors.Join(err, f.Close()); err != nil {
		_ = os.Remove(f.Name())
		return err
	}
	if err := os.Rename(f.Name(), path); err != nil || !durable {
		return err
	}
	return dirfd.SyncDir(filepath.Dir(path))
}

// Scope is what successive releases of one thing have in common: dest, or the
// releases directory that holds a new dest each time.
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
