package chunk

import (
	"crypto/sha256"
	"encoding/binary"
	"io"
)

// The pieces of a large file are longer than the members of small ones. Few
// files are large, and they hold most of the bytes that compression can save.
const (
	minPiece  = 128 << 10
	pieceBits = 16 // a piece goes on for 1<<pieceBits bytes past minPiece, on average
	maxPiece  = 512 << 10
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

// piece returns the length of the piece that data begins with. The 64 bytes
// before a place decide on a cut there, so the cuts after an insertion are the old ones.
func (g *gear) piece(data []byte) int {
	data = data[:min(len(data), maxPiece)]
	var hash uint64
	for i := minPiece; i < len(data); i++ {
		if hash = hash<<1 + g[data[i]]; hash>>(64-pieceBits) == 0 {
			return i + 1
		}
	}
	return len(data)
}

// CopyContent copies a file's content to tar, which must write straight through
// to w. It cuts inside the content where that is long, but never at its end.
func (w *Writer) CopyContent(tar io.Writer, content io.Reader) error {
	var ahead []byte
	for ended := false; ; {
		if !ended && len(ahead) <= maxPiece {
			kept := copy(w.window, ahead)
			n, err := io.ReadFull(content, w.window[kept:])
			if ended = err == io.EOF || err == io.ErrUnexpectedEOF; err != nil && !ended {
				return err
			}
			ahead = w.window[:kept+n]
		}
		n := w.gear.piece(ahead)
		if _, err := tar.Write(ahead[:n]); err != nil {
			return err
		}
		if ahead = ahead[n:]; len(ahead) == 0 {
			return nil
		}
		if err := w.Cut(); err != nil {
			return err
		}
	}
}
