// Package chunk cuts a tar stream into gzip members (or zstd frames, which it treats alike) that stay
// the same from one release to the next, and compresses each by itself.
package chunk

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
)

// Format is a way to compress members.
type Format string

// The formats.
const (
	Gzip Format = "gzip"
	Zstd Format = "zstd"
)

// GzipHeader begins every gzip member.
const GzipHeader = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"

// Marker is what every member begins with. It can occur inside a member too.
func (f Format) Marker() []byte {
	if f == Zstd {
		return []byte("\x28\xb5\x2f\xfd")
	}
	return []byte(GzipHeader)
}

// Extension ends the name of an archive.
func (f Format) Extension() string {
	if f == Zstd {
		return ".tar.zst"
	}
	return ".tar.gz"
}

// An encoder appends one member to out. What it appends depends on plain alone,
// never on earlier calls. It serves one goroutine.
type encoder func(out, plain []byte) ([]byte, error)

// gzipLevel is the last of the library's fast levels. The next saves under 2% of a source tree, for 60% more time.
const gzipLevel = 6

func (f Format) newEncoder() (encoder, error) {
	if f == Zstd {
		frames, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1),
			zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithWindowSize(maxPart))
		return func(out, plain []byte) ([]byte, error) { return frames.EncodeAll(plain, out), nil }, err
	}
	deflate, err := flate.NewWriter(nil, gzipLevel)
	return func(out, plain []byte) ([]byte, error) {
		member := bytes.NewBuffer(append(out, f.Marker()...))
		deflate.Reset(member)
		if _, err := deflate.Write(plain); err != nil {
			return nil, err
		}
		if err := deflate.Close(); err != nil {
			return nil, err
		}
		out = binary.LittleEndian.AppendUint32(member.Bytes(), crc32.ChecksumIEEE(plain))
		return binary.LittleEndian.AppendUint32(out, uint32(len(plain))), nil
	}, err
}
