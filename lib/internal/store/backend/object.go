// Package backend is what the kinds of store share: the Object interface that each
// implements, their errors, the reading of an HTTP reply, and the state of an upload.
package backend

import (
	"context"
	"io"
)

// Object is one stored file. Each backend implements it with a single try and
// no time limit; wrappers add the rest. It is safe for concurrent use.
type Object interface {
	// Open returns the stored bytes, never decoded. Its error is ErrChanged if
	// the version asked for no longer exists. ctx also covers the body.
	Open(ctx context.Context, want Range) (*Part, error)
}

// Range selects bytes of an object. The zero Range is all of the current version.
type Range struct {
	Offset  int64
	Length  int64  // 0 reads to the end
	Version string // from an earlier Part, or empty
}

// Whole reports whether r selects all of the object.
func (r Range) Whole() bool { return r.Offset == 0 && r.Length == 0 }

// Part is the answer to a Range. The caller must close Body.
type Part struct {
	Body io.ReadCloser
	// Ranged says that Body is the range asked for. Otherwise it is the whole
	// object: that was asked for, or the server does not do ranges.
	Ranged  bool
	Size    int64  // of the whole object, or -1 if unknown
	Version string // opaque; empty if the server offers nothing to pin
	// Parallel says that more connections may be faster, and that the server does not rule ranges out.
	Parallel bool

	// What an HTTP server said about the body.
	Status, ContentType, ContentEncoding string
}

// Body makes a body of two functions, so that a wrapper can replace Read or Close.
func Body(read func([]byte) (int, error), close func() error) io.ReadCloser { return body{read, close} }

type body struct {
	read  func([]byte) (int, error)
	close func() error
}

func (b body) Read(p []byte) (int, error) { return b.read(p) }
func (b body) Close() error               { return b.close() }
