package tree_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/stretcher/stretcher/lib/internal/host/tree"
)

// drifts are scripts that are run on a path in dest.
var drifts = []string{
	`[ -f "$1" ] && [ -s "$1" ] && touch -r "$1" "$2" && printf '?' | dd of="$1" conv=notrunc && touch -r "$2" "$1"`,
	`rm -rf "$1"`, `chmod 700 "$1"`, `touch "$1"`, `rm -rf "$1" && ln -s rules "$1"`, `echo stray >"$1.stray"`,
	`rm -f "$1" && mkdir "$1"`,
}

// edit returns the next release, which shares most of its entries with the last.
func edit(t *rapid.T, last []entry) []entry {
	entries := slices.Clone(last)
	for range rapid.IntRange(0, 3).Draw(t, "edits") {
		i := rapid.IntRange(0, len(entries)-1).Draw(t, "edited")
		e := entries[i]
		if e.Typeflag != tar.TypeReg {
			continue
		}
		linked := slices.ContainsFunc(entries, func(link entry) bool { return link.Linkname == e.Name })
		e.body = bodies[rapid.IntRange(0, len(bodies)-1).Draw(t, "body")]
		switch rapid.IntRange(0, 3).Draw(t, "edit") {
		case 0: // with the same mtime, and perhaps the same header
			entries[i] = e
		case 1:
			entries[i].Mode ^= 0o010
		case 2:
			entries = append(entries, e) // the same name twice
		case 3:
			if !linked {
				entries = slices.Delete(entries, i, i+1)
			}
		}
	}
	return entries
}

// TestReleaseAfterRelease deploys a series of archives in members, each with
// the receipt of the last, while dest drifts and the rules change.
// Each case runs tar and rsync three times, so it tries only 30. Pass -rapid.checks to try more.
func TestReleaseAfterRelease(t *testing.T) {
	needRsync(t)
	defaultChecks(t, "30")
	base, withReceipt := t.TempDir(), 0
	// Only a large tree or a large archive gets a receipt. Zeros after the tar's end are the cheaper of the two.
	padding := bytes.Repeat(member(t, make([]byte, 32<<10)), 8)
	rapid.Check(t, func(t *rapid.T) {
		work := filepath.Join(base, "case")
		defer func() { _ = tree.RemoveAll(work) }()
		dest, ref, unpacked := work+"/dest", work+"/ref", work+"/unpacked"
		drawRules := rapid.SliceOfN(rapid.SampledFrom(patterns), 0, 2)
		level := rapid.SampledFrom([]int{gzip.NoCompression, gzip.BestSpeed}).Draw(t, "level")
		spacing := rapid.Uint32Range(1, 4).Draw(t, "spacing")
		entries := drawTree(t, "./", 0, []entry{file("./false", "a"+memberHeader+"b"), file("./true", "true")})
		var filler []entry // never edited, so that later releases have known runs
		for i := range 8 {
			filler = append(filler, file(fmt.Sprint("./filler", i), ""))
		}
		var receipt []byte
		var fromFile, excludes []string
		for range 3 {
			if rapid.Bool().Draw(t, "new rules") {
				fromFile, excludes = drawRules.Draw(t, "exclude_from"), drawRules.Draw(t, "excludes")
			}
			data, err := packMembers(slices.Concat(entries, filler,
				[]entry{file("./rules", strings.Join(fromFile, "\n"))}), level,
				func(e entry) bool { return crc32.ChecksumIEEE([]byte(e.Name))%spacing == 0 })
			if err != nil {
				t.Fatal(err)
			}
			_ = tree.RemoveAll(unpacked)
			if err := errors.Join(os.MkdirAll(unpacked, 0o755), os.Chmod(unpacked, 0o755)); err != nil {
				t.Fatal(err)
			}
			// Without the delay, a name given twice would move the mtime of a directory that tar has left.
			if err := run(data, "tar", "xzf", "-", "--delay-directory-restore", "-C", unpacked); err != nil {
				t.Fatal("tar:", err)
			}
			spec := specFor(append(data, padding...), dest)
			spec.Excludes, spec.ExcludeFrom, spec.Receipt, spec.Archive.Limits.Bytes = excludes, "rules", receipt, 1<<30
			p := deployAndCompare(t, spec, unpacked, ref)
			if p == nil {
				return
			} else if receipt != nil {
				withReceipt++
			}
			if next := p.Receipt(); next != nil {
				receipt = next
			}

			for range rapid.IntRange(0, 2).Draw(t, "drifts") {
				script := rapid.SampledFrom(drifts).Draw(t, "drift")
				name := entries[rapid.IntRange(0, len(entries)-1).Draw(t, "drifted")].Name
				for _, dir := range []string{dest, ref} {
					path := filepath.Join(dir, name)
					if tree.Resolve(path) == filepath.Join(tree.Resolve(dir), name) && !isSymlink(path) {
						_ = run(nil, "sh", "-c", script, "sh", path, work+"/time") // not every drift suits every entry
					}
				}
			}
			entries = edit(t, append(entries, file(fmt.Sprint("./new", len(entries)), "new")))
		}
	})
	if withReceipt == 0 && givesReceipts() {
		t.Fatal("no release had a receipt")
	}
}

// defaultChecks sets the number of cases for one test, unless -rapid.checks was given.
func defaultChecks(t *testing.T, checks string) {
	f, given := flag.Lookup("rapid.checks"), false
	flag.Visit(func(set *flag.Flag) { given = given || set == f })
	if !given {
		must(t, f.Value.Set(checks))
		t.Cleanup(func() { must(t, f.Value.Set(f.DefValue)) })
	}
}

func isSymlink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

func file(name, body string) entry {
	return entry{
		Header: tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o644, ModTime: time.Unix(1, 0)}, body: body,
	}
}
