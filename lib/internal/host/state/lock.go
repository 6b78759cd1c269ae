package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

// Claim is what the holder of a lock is doing. It is written in the lock's file,
// which a holder removes when it is done: a claim that is found on taking a
// lock is that of a run that was interrupted.
type Claim struct {
	Version    int       `json:"version"`
	Dest       string    `json:"dest,omitempty"` // empty for a manifest with only commands
	Release    string    `json:"release,omitempty"`
	PID        int       `json:"pid"`
	Started    time.Time `json:"started"`
	Boot       string    `json:"boot"`
	Committing bool      `json:"committing,omitempty"`
}

// MayHaveCommitted reports whether dest may no longer hold what its history says. A claim is
// not synced to disk, so one from before a reboot may be out of date.
func (c Claim) MayHaveCommitted() bool { return c.Committing || c.Boot != dirfd.BootID() }

// Lock is held until Release or the end of the process. Children do not inherit it.
type Lock struct {
	file  *os.File
	claim *Claim
	// Abandoned is the claim of a run that was interrupted, or nil.
	Abandoned *Claim
	// stays is the claim to leave in the file on release, since no history has it yet.
	stays *Claim
}

// ErrHeld matches the error for a lock that another process has.
var ErrHeld = errors.New("held")

type heldError struct{ error }

func (heldError) Is(target error) bool { return target == ErrHeld }

// tryLock does not wait.
func tryLock(path string) (*Lock, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	for {
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil, err
		}
		if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
			_ = f.Close()
			if errors.Is(err, unix.EWOULDBLOCK) {
				return nil, ErrHeld
			}
			return nil, err
		}
		// The last holder may have removed the file since it was opened.
		opened, _ := f.Stat()
		if named, err := os.Stat(path); err == nil && os.SameFile(opened, named) {
			claim := readClaim(f)
			return &Lock{file: f, Abandoned: claim, stays: claim}, nil
		}
		_ = f.Close()
	}
}

// readClaim also reads the blank file that store leaves on a full disk.
func readClaim(f *os.File) *Claim {
	info, err := f.Stat()
	if err != nil || info.Size() == 0 {
		return nil
	}
	if isBlank(f) {
		return &Claim{Release: "unknown", PID: int(info.Size()), Started: info.ModTime().UTC(), Committing: true}
	}
	var claim Claim
	if json.NewDecoder(io.NewSectionReader(f, 0, info.Size())).Decode(&claim) != nil {
		return nil
	}
	return &claim
}

// isBlank reports whether no text has been written to a file.
func isBlank(f *os.File) bool {
	var first [1]byte
	_, _ = f.ReadAt(first[:], 0)
	return first[0] == 0
}

func claimIn(path string) *Claim {
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	return readClaim(f)
}

// Held reports whether a live process has the lock of this name.
func (s Dir) Held(name string) bool {
	path := s.path("locks", name, ".lock")
	if gone(path) {
		return false
	}
	lock, err := tryLock(path)
	if err == nil {
		lock.Release()
	}
	return errors.Is(err, ErrHeld)
}

// Claimed returns the claim on dest of a run that goes on or was interrupted, or nil.
func (s Dir) Claimed(dest string) *Claim { return claimIn(s.path("locks", dest, ".lock")) }

// acquire calls waiting once, if it has to wait.
func acquire(ctx context.Context, path string, timeout time.Duration, waiting func()) (*Lock, error) {
	start := time.Now()
	for tries := 0; ; tries++ {
		lock, err := tryLock(path)
		if !errors.Is(err, ErrHeld) || time.Since(start) >= timeout {
			return lock, err
		}
		if tries == 0 {
			waiting()
		}
		if err := pause.For(ctx, time.Duration(min(tries+1, 50))*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// Lock takes the lock of a dest. All manifests with only commands share that of "".
func (s Dir) Lock(ctx context.Context, dest string, timeout time.Duration) (*Lock, error) {
	path := s.path("locks", dest, ".lock")
	holder := func() string {
		what := "another deploy to " + dest
		if dest == "" {
			what = "another manifest's commands"
		}
		if claim := claimIn(path); claim != nil {
			what += fmt.Sprintf(" (pid %d)", claim.PID)
		}
		return what
	}
	lock, err := acquire(ctx, path, timeout, func() { s.Log.Infof("waiting for %s", holder()) })
	if errors.Is(err, ErrHeld) {
		err = heldError{fmt.Errorf("gave up waiting for %s after %s", holder(), timeout)}
		return nil, hint.With(err, "wait longer with --lock-timeout")
	} else if err != nil {
		return nil, fmt.Errorf("take the lock: %w", err)
	}
	return lock, nil
}

// Claim writes down what the lock is held for. It ignores errors, such as a full disk.
func (l *Lock) Claim(dest, release string, now time.Time) {
	l.claim = &Claim{
		Version: version, Dest: dest, Release: release, PID: os.Getpid(), Started: now.UTC(), Boot: dirfd.BootID(),
	}
	l.write()
}

// Committing adds to the claim that dest is about to change.
func (l *Lock) Committing() {
	if l.claim != nil {
		l.claim.Committing = true
		l.write()
	}
}

func (l *Lock) write() {
	claim := *l.claim
	claim.Committing = claim.Committing || l.stays != nil && l.stays.MayHaveCommitted() // in case this run dies too
	l.store(claim)
}

// store leaves a trace of a change to dest even on a full disk: a blank file,
// which takes no space. Its size is the pid.
func (l *Lock) store(claim Claim) {
	data, _ := json.Marshal(claim)
	_, err := l.file.WriteAt(append(data, '\n'), 0) // only the first value is ever read
	if err != nil && claim.Committing && isBlank(l.file) {
		_ = l.file.Truncate(int64(claim.PID))
	}
}

// Recorded says that the history now has every run that has claimed this lock.
func (l *Lock) Recorded() {
	if l.stays != nil && l.claim != nil {
		defer l.write()
	}
	l.stays = nil
}

// Unrecorded says that this run could not save its outcome, so the next one must take it for interrupted.
func (l *Lock) Unrecorded() { l.stays = l.claim }

// Release frees the lock. It ends the claim, unless the history lacks a run that has changed dest or may have.
func (l *Lock) Release() {
	if l.stays != nil {
		l.store(*l.stays)
	} else {
		_ = os.Remove(l.file.Name())
	}
	_ = l.file.Close()
}

// Abandoned takes the locks of the runs that were interrupted and that want accepts.
func (s Dir) Abandoned(want func(Claim) bool) []*Lock {
	var locks []*Lock
	for _, path := range s.list("locks", ".lock") {
		if claim := claimIn(path); claim == nil || !want(*claim) {
			continue
		}
		if lock, err := tryLock(path); err == nil && lock.Abandoned != nil {
			locks = append(locks, lock)
		} else if err == nil {
			lock.Release()
		}
	}
	return locks
}

func (s Dir) list(folder, extension string) []string {
	entries, _ := os.ReadDir(filepath.Join(s.Path, folder))
	var paths []string
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == extension {
			paths = append(paths, filepath.Join(s.Path, folder, entry.Name()))
		}
	}
	return paths
}
