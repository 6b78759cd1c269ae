package fleet

import (
	"context"
	"errors"
	"time"
)

// Board keeps small versioned documents that all hosts share. Every read sees all earlier writes.
type Board interface {
	// Get returns an Entry with Version 0 for a key that is not set.
	Get(ctx context.Context, key string) (Entry, error)
	// List returns the entries under a prefix, and a version to give to AwaitPrefix.
	List(ctx context.Context, prefix string) ([]Entry, uint64, error)
	// Folders returns the names directly under a prefix that have keys below them, each whole and with its slash.
	Folders(ctx context.Context, prefix string) ([]string, error)
	// Write applies all operations or none, and returns ErrConflict if a condition fails.
	// purpose is for error messages.
	Write(ctx context.Context, purpose string, ops ...Op) error

	// AwaitKey and AwaitPrefix block until there may be a change after a version, or ctx ends.
	AwaitKey(ctx context.Context, key string, version uint64) error
	AwaitPrefix(ctx context.Context, prefix string, version uint64) error

	// A lease shows that a process is alive. If it is not renewed, it ends after one to two
	// times its TTL, and the keys that it has locked are unlocked. Their values stay.
	NewLease(ctx context.Context, name string, ttl time.Duration) (string, error)
	RenewLease(ctx context.Context, lease string) (alive bool, err error)
	EndLease(ctx context.Context, lease string) error
}

// MaxOps is the most operations that one Write may have.
const MaxOps = 64

// ErrConflict reports a Write whose condition has failed, as when another writer came first.
var ErrConflict = errors.New("changed by someone else meanwhile")

// Entry is one key of a board. Versions grow with every write to the board.
type Entry struct {
	Key     string
	Value   []byte
	Created uint64 // the version at which the key appeared
	Version uint64 // of its last change
	Lease   string // that has it locked, or ""
}

// Op is one operation of a Write.
type Op struct {
	Verb    Verb
	Key     string
	Value   []byte
	Version uint64
	Lease   string
	Flags   uint64 // a number that is stored beside the value, and that a watch is given too
}

// Verb says what an Op does, and on what condition.
type Verb int

// The verbs.
const (
	Set         Verb = iota // whether or not the key is locked
	SetIf                   // the key is at Version; 0 means that it is not set
	DeleteIf                // the key is at Version
	Lock                    // set and lock, if Lease is alive and no other lease has the key
	Unlock                  // if Lease has the key
	CheckAbsent             // the key is not set
	CheckAt                 // the key is at Version
	CheckLocked             // Lease has the key
)
