package archive

import (
	"errors"
	"io"
)

// An empty tar archive is two blocks of zeros, which most writers pad to a record.
const emptySize, recordSize = 2 * blockSize, 20 * blockSize

// IsTar reports whether f starts as a tar archive does, plain or in a supported compression. It fails
// if that compression breaks off too early to tell.
func (f File) IsTar() (bool, error) {
	head := make(firstBytes, 0, recordSize+1)
	_, err := decompress(&head, io.NewSectionReader(f.Data, 0, f.Size), f)
	_, unsupported := errors.AsType[unsupportedFormat](err)
	switch {
	case len(head) >= blockSize:
		empty := (len(head) == emptySize || len(head) == recordSize) && allZero(head)
		return empty || isTarHeader(head[:blockSize]), nil
	case err == nil, unsupported:
		return false, nil
	default:
		return false, f.undecodable(err)
	}
}

// firstBytes keeps what is written to it, and fails once it is full.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	n := min(len(p), cap(*b)-len(*b))
	*b = append(*b, p[:n]...)
	if n < len(p) {
		return n, io.ErrShortWrite
	}
	return n, nil
}
