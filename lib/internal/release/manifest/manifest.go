// Package manifest turns the text of a manifest into a job.Manifest.
//
// A template can put a secret anywhere, so no error or warning repeats a value:
// it gives the line and the key instead.
package manifest

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/stretcher/stretcher/lib/job"
)

// MaxSize is the size of the largest manifest, before and after its templates
// and aliases are expanded.
const MaxSize = 1 << 20

// Release returns a release's ID: the start of the SHA-256 of its manifest, as downloaded.
func Release(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:6])
}

var checksumLine = regexp.MustCompile(`(?im)checksum\W*:.*`)

// VaryingArchive returns the id of the archive if a template has chosen it, and otherwise "".
// The release's id is that of the text, so two builds can then share it. m is what Parse made of data.
func VaryingArchive(data []byte, m *job.Manifest) string {
	text, _ := decodeText(data)
	lines := checksumLine.FindAllString(strings.ToLower(text), -1)
	literal := len(lines) == 1 && strings.Contains(lines[0], m.Checksum) && !strings.Contains(lines[0], "{{")
	if literal || !strings.Contains(text, "{{") {
		return ""
	}
	return m.ArchiveID()
}

// Parse reads, expands and validates a manifest, and fills in its defaults.
// The warnings are worth logging even if there is an error.
func Parse(data []byte, lookupEnv func(string) (string, bool)) (m *job.Manifest, warnings []string, err error) {
	text, err := decodeText(data)
	if err != nil {
		return nil, nil, err
	}
	d := newDocument(text)
	m, err = d.read(lookupEnv)
	return m, d.warnings, err
}

func (d *document) read(lookupEnv func(string) (string, bool)) (*job.Manifest, error) {
	if err := d.expand(lookupEnv); err != nil {
		return nil, err
	}
	root, err := d.parseYAML()
	if err != nil {
		return nil, err
	}
	m, err := d.decode(root)
	if err != nil {
		return nil, err
	}
	if _, given := d.keyLines["src"]; given && m.Src == "" {
		return nil, d.locate(invalid("src", "is empty",
			"give the archive's URL, or remove src to run only the commands"))
	}
	if err := Validate(m); err != nil {
		return nil, d.locate(err)
	}
	d.warnOfUnusedKeys(m)
	return m, nil
}

func (d *document) warnOfUnusedKeys(m *job.Manifest) {
	unused := func(key string, set bool, why string) {
		if set {
			d.warn(d.keyLines[key], key, "has no effect "+why)
		}
	}
	unused("commands.rollback", len(m.Commands.Rollback) > 0 && m.Rollback == "", "without rollback: auto")
	if h := m.Health; h != nil {
		unused("health.headers", h.Headers != nil && h.URL == "", "without health.url")
		unused("health.insecure", h.Insecure && h.URL == "", "without health.url")
		if line, given := d.keyLines["health.interval"]; given && h.Interval > h.Timeout {
			d.warn(line, "health.interval", "is longer than the timeout, so the first probe must pass")
		}
	}
	switch {
	case m.Src == "":
		unused("keep", m.Keep != nil, "without src")
		unused("dest_mode", m.DestMode != nil, "without src")
		unused("excludes", len(m.Excludes) > 0, "without src")
		unused("exclude_from", m.ExcludeFrom != "", "without src")
		unused("sync_strategy", m.SyncStrategy != "", "without src")
	case m.SyncStrategy == job.Move:
		unused("excludes", len(m.Excludes) > 0, "with sync_strategy mv")
		unused("exclude_from", m.ExcludeFrom != "", "with sync_strategy mv")
	}
}
