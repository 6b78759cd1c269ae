package chunk

import (
	"crypto/sha256"
	"encoding/binary"
	"io"
)

// A large file is cut into parts, one member each, which are longer than the members of small files.
// Few files are large, and they hold most of the bytes that compression can save.
const (
	minPart  = 128 << 10
	partBits = 16 // a part is about 1<<partBits bytes longer than minPart
	maxPart  = 512 << 10
)

// gear is the table of the rolling hash.
type gear [256]uint64

func newGear() *gear {
	var g gear
	for i := range g {
		sum := sha256.Sum256([]byte{byte(i)})
		g[i] = binary.BigEndian.Uint64(sum[:])
	}
	return &g
}

// nextCut returns the length of the first part of data. A cut depends only on the 64 bytes before it,
// so an insertion leaves the later cuts at the same content.
func (g *gear) nextCut(data []byte) int {
	data = data[:min(len(data), maxPart)]
	var hash uint64
	for i := minPart; i < len(data); i++ {
		hash = hash<<1 + g[data[i]]
		if hash>>(64-partBits) == 0 {
			return i + 1
		}
	}
	return len(data)
}

// CopyContent copies a file's content to tar, which must write straight through
// to w. It cuts inside the content where that is long, but never at its end.
func (w *Writer) CopyContent(tar io.Writer, content io.Reader) error {
	var buffered []byte
	for ended := false; ; {
		if !ended && len(buffered) <= maxPart {
			kept := copy(w.window, buffered)
			n, err := io.ReadFull(content, w.window[kept:])
			ended = err == io.EOF || err == io.ErrUnexpectedEOF
			if err != nil && !ended {
				return err
			}
			buffered = w.window[:kept+n]
		}
		n := w.gear.nextCut(buffered)
		if _, err := tar.Write(buffered[:n]); err != nil {
			return err
		}
		buffered = buffered[n:]
		if len(buffered) == 0 {
			return nil
		}
		if err := w.Cut(); err != nil {
			return err
		}
	}
}
