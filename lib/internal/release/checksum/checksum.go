// Package checksum handles the hex digests by which manifests name archives.
package checksum

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"hash"
	"strings"
)

// Sum is a valid digest in lower-case hex. Its length tells the algorithm.
type Sum string

// Parse checks a digest in hex, of any letter case.
func Parse(text string) (Sum, error) {
	sum := Sum(strings.ToLower(text))
	if strings.Trim(string(sum), "0123456789abcdef") != "" {
		return "", fmt.Errorf("%q is not hexadecimal", text)
	}
	if sum.Algorithm() == "" {
		return "", fmt.Errorf("%d hex digits, where MD5 has 32, SHA-1 40, SHA-256 64 and SHA-512 128", len(text))
	}
	return sum, nil
}

// Of returns the digest of what was written to h.
func Of(h hash.Hash) Sum { return Sum(hex.EncodeToString(h.Sum(nil))) }

// Algorithm is "md5", "sha1", "sha256" or "sha512".
func (s Sum) Algorithm() string {
	return map[int]string{32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}[len(s)]
}

// NewHash returns an empty hash of the sum's algorithm.
func (s Sum) NewHash() hash.Hash {
	switch s.Algorithm() {
	case "md5":
		return md5.New()
	case "sha1":
		return sha1.New()
	case "sha512":
		return sha512.New()
	default:
		return sha256.New()
	}
}

// Mismatch is the error for data whose digest is not the expected one.
type Mismatch struct{ Want, Got Sum }

func (m Mismatch) Error() string {
	return fmt.Sprintf("checksum mismatch: manifest has %s, archive is %s", m.Want, m.Got)
}

// Check returns a Mismatch unless what was written to h has this digest.
func (s Sum) Check(h hash.Hash) error {
	if got := Of(h); got != s {
		return Mismatch{Want: s, Got: got}
	}
	return nil
}
