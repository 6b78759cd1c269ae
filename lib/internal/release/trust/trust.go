// Package trust decides which manifests a host accepts: by where they are, and by who signed them.
package trust

import (
	"errors"
	"fmt"
	"strings"

	"aead.dev/minisign"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/redact"
	"github.com/stretcher/stretcher/lib/internal/release/checksum"
	"github.com/stretcher/stretcher/lib/job"
)

// Policy is what a host asks of a manifest. The zero Policy accepts all.
type Policy struct {
	prefixes []place
	keys     []minisign.PublicKey
}

// New reads the values of --allow and --public-key. Each may be a list with
// commas. An empty one is an error: an unset shell variable must not turn the check off.
func New(allow, publicKeys []string) (*Policy, error) {
	p := new(Policy)
	for _, list := range allow {
		for text := range strings.SplitSeq(list, ",") {
			prefix, err := parsePrefix(strings.TrimSpace(text))
			if err != nil {
				return nil, fmt.Errorf("--allow: %q %w", redact.URL(text), err)
			}
			p.prefixes = append(p.prefixes, prefix)
		}
	}
	for _, list := range publicKeys {
		keys, err := loadKeys(list)
		if err != nil {
			return nil, fmt.Errorf("--public-key: %w", err)
		}
		p.keys = append(p.keys, keys...)
	}
	return p, nil
}

// CheckManifest refuses a signed manifest whose checksum is weak, since the signature
// covers the archive only through that checksum. The manifest must be valid.
func (p *Policy) CheckManifest(m *job.Manifest) error {
	algorithm := checksum.Sum(m.Checksum).Algorithm()
	if len(p.keys) == 0 || m.Src == "" || algorithm == "sha256" || algorithm == "sha512" {
		return nil
	}
	return hint.With(errors.New("checksum: "+algorithm+" is too weak for a signed manifest"),
		"use SHA-256 or SHA-512, and sign again")
}
