package archive_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/stretcher/stretcher/lib/internal/archive"
	"github.com/stretcher/stretcher/lib/internal/release/checksum"
)

var endBlocks = make([]byte, 1024)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// entry returns the tar blocks of one entry.
func entry(t *testing.T, h tar.Header, body string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	h.Size = int64(len(body))
	must(t, w.WriteHeader(&h))
	_, err := io.WriteString(w, body)
	must(t, errors.Join(err, w.Flush()))
	return out.Bytes()
}

func file(t *testing.T, name, body string) []byte { return entry(t, tar.Header{Name: name}, body) }

// compress makes one gzip member, zstd frame or xz stream of each part.
func compress(t *testing.T, format string, parts ...[]byte) []byte {
	var out bytes.Buffer
	for _, part := range parts {
		var w io.WriteCloser
		var err error
		switch format {
		case "gzip":
			w = gzip.NewWriter(&out)
		case "zstd":
			w, err = zstd.NewWriter(&out)
		case "xz":
			w, err = xz.NewWriter(&out)
		}
		must(t, err)
		_, err = w.Write(part)
		must(t, errors.Join(err, w.Close()))
	}
	return out.Bytes()
}

func archiveOf(data []byte) archive.File {
	return archive.File{
		Data: bytes.NewReader(data), Size: int64(len(data)), Sum: checksum.Sum(fmt.Sprintf("%x", sha256.Sum256(data))),
		Limits: archive.Limits{Entries: 4, Bytes: 100},
	}
}

// list describes each entry as path=content, followed by @number if it is in a known run.
func list(r *archive.Reader) (string, error) {
	defer r.Close()
	var entries []string
	for {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(entries, " "), nil
		} else if err != nil {
			return "", err
		}
		body, err := io.ReadAll(r)
		if err != nil {
			return "", err
		}
		entries = append(entries, strings.TrimSuffix(fmt.Sprintf("%s=%s@%d", e.Path, body, r.PreviousNumber()), "@0"))
	}
}

func TestTheCompressionIsDetectedFromTheContent(t *testing.T) {
	// The first name begins with the magic number of bzip2.
	plain := slices.Concat(file(t, "BZh9", "one"), file(t, "/d/./b", "two"), endBlocks)
	for name, data := range map[string][]byte{
		"plain":             plain,
		"gzip":              compress(t, "gzip", plain),
		"gzip in members":   compress(t, "gzip", plain[:700], plain[700:]),
		"gzip with padding": append(compress(t, "gzip", plain), endBlocks...),
		"zstd":              compress(t, "zstd", plain[:700], plain[700:]),
		"xz":                compress(t, "xz", plain),
	} {
		if got, err := list(archiveOf(data).Open()); err != nil || got != "BZh9=one d/b=two" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestAnEntryHasTheFieldsOfItsHeader(t *testing.T) {
	mtime := time.Unix(1234, 0)
	r := archiveOf(entry(t, tar.Header{
		Typeflag: tar.TypeLink, Name: "./bin/b", Linkname: "./bin/a", Mode: 0o104755,
		Uid: 7, Gid: 8, Uname: "app", Gname: "web", ModTime: mtime,
	}, "")).Open()
	defer r.Close()
	want := archive.Entry{
		Kind: archive.HardLink, Path: "bin/b", Link: "bin/a", Mode: 0o4755,
		UID: 7, GID: 8, User: "app", Group: "web", ModTime: mtime,
	}
	if got, err := r.Next(); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestABadArchiveIsRefusedWithTheReason(t *testing.T) {
	a := file(t, "a", "one")
	badCRC := compress(t, "gzip", slices.Concat(a, endBlocks))
	badCRC[len(badCRC)-8] ^= 1
	for want, data := range map[string][]byte{
		"is an empty file":           nil,
		"is not a tar archive":       []byte("<html>Not Found</html>"),
		"is in zip format":           []byte("PK\x03\x04"),
		"is cut short":               a,
		"is corrupt":                 badCRC,
		"would leave dest":           slices.Concat(file(t, "d/../../a", ""), endBlocks),
		"more than 4 entries":        slices.Concat(a, a, a, a, a, endBlocks),
		"unpacks to more than 100 B": slices.Concat(a, file(t, "b", strings.Repeat("x", 98)), endBlocks),
	} {
		if _, err := list(archiveOf(data).Open()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAWrongChecksumIsReportedBeforeOtherDamage(t *testing.T) {
	whole := slices.Concat(file(t, "a", "one"), endBlocks)
	for _, data := range [][]byte{whole, whole[:600]} {
		f := archiveOf(data)
		f.Sum = archiveOf([]byte("other")).Sum
		_, err := list(f.Open())
		if got, _ := errors.AsType[checksum.Mismatch](err); got.Got != archiveOf(data).Sum {
			t.Errorf("%d bytes: got %v, want a mismatch", len(data), err)
		}
	}
}

func TestUnchangedRunsAreRecognisedInTheNextArchive(t *testing.T) {
	a, c := file(t, "a", "one"), file(t, "c", "three")
	first := archiveOf(compress(t, "gzip", a, file(t, "b", "two"), c, endBlocks)).OpenWithRuns(nil)
	_, err := list(first)
	must(t, err)

	next := archiveOf(compress(t, "gzip", file(t, "new", ""), a, file(t, "b", "TWO"), c, endBlocks))
	got, err := list(next.OpenWithRuns(first.Runs()))
	if want := "new= a=one@1 b=TWO c=three@3"; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
