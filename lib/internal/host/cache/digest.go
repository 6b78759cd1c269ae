package cache

import (
	"hash"
	"io"
)

const (
	digestBuffer  = 256 << 10
	digestBuffers = 4
)

// digest hashes all of r and returns its length. One goroutine reads ahead while
// another hashes, so the whole takes only as long as the hashing.
func digest(h hash.Hash, r io.Reader) (size int64, err error) {
	filled, free := make(chan []byte, digestBuffers), make(chan []byte, digestBuffers)
	for range digestBuffers {
		free <- nil // allocated on first use, since many archives are small
	}
	go func() {
		defer close(filled)
		for err == nil {
			buffer := <-free
			if buffer == nil {
				buffer = make([]byte, digestBuffer)
			}
			var n int
			n, err = r.Read(buffer[:digestBuffer])
			filled <- buffer[:n]
		}
	}()
	for data := range filled {
		h.Write(data)
		size += int64(len(data))
		free <- data
	}
	if err == io.EOF {
		return size, nil
	}
	return size, err
}
