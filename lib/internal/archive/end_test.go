package archive_test

import (
	"archive/tar"
	"bytes"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/archive"
)

// compressors make a file of one stream each, with the real program where Go has no writer.
func compressors(t *testing.T) map[string]func([]byte) []byte {
	all := map[string]func([]byte) []byte{}
	for _, format := range []string{"gzip", "zstd", "xz"} {
		all[format] = func(plain []byte) []byte { return compress(t, format, plain) }
	}
	if _, err := exec.LookPath("bzip2"); err == nil {
		all["bzip2"] = func(plain []byte) []byte {
			cmd := exec.Command("bzip2")
			cmd.Stdin = bytes.NewReader(plain)
			out, err := cmd.Output()
			must(t, err)
			return out
		}
	}
	return all
}

func TestAWholeStreamNeedsNoEndBlocks(t *testing.T) {
	entries := slices.Concat(file(t, "a", "one"), file(t, "b", "two"))
	for format, pack := range compressors(t) {
		for name, data := range map[string][]byte{
			"no block":  pack(entries),
			"one block": pack(slices.Concat(entries, endBlocks[:512])),
			"padded":    append(pack(entries), endBlocks...),
		} {
			if got, err := list(archiveOf(data).OpenWithRuns(nil)); err != nil || got != "a=one b=two" {
				t.Errorf("%s, %s: got %q, %v", format, name, got, err)
			}
		}
	}
}

func TestAStreamThatIsCutAnywhereIsRefused(t *testing.T) {
	for format, pack := range compressors(t) {
		first := pack(file(t, "a", "one"))
		data := slices.Concat(first, pack(file(t, "b", "two")))
		for size := range len(data) {
			// At the end of the first stream nothing is cut.
			if got, err := list(archiveOf(data[:size]).Open()); err == nil && size != len(first) {
				t.Errorf("%s cut at %d of %d+%d: got %q", format, size, len(first), len(data)-len(first), got)
			}
		}
		data[len(first)] ^= 1
		if got, err := list(archiveOf(data).Open()); err == nil {
			t.Errorf("%s with a damaged second stream: got %q", format, got)
		}
	}
}

func TestATarThatIsCutInsideAnEntryIsRefused(t *testing.T) {
	first := file(t, "a", "one")
	for _, format := range []tar.Format{tar.FormatGNU, tar.FormatPAX} {
		long := entry(t, tar.Header{Name: strings.Repeat("n", 512), Format: format}, "two")
		for size := 128; size < len(long); size += 128 {
			cut := slices.Concat(first, long[:size])
			for _, data := range [][]byte{cut, compress(t, "gzip", cut)} {
				if got, err := list(archiveOf(data).Open()); err == nil || !strings.Contains(err.Error(), "cut short") {
					t.Errorf("%v cut at %d of %d: got %q, %v", format, size, len(long), got, err)
				}
			}
		}
	}
}

func TestAPackedArchiveThatIsCutBetweenMembersIsRefused(t *testing.T) {
	for _, top := range []tar.Header{{}, {Uname: "app", Uid: archive.NoID, Linkname: archive.OwnerMark}} {
		top.Name, top.Typeflag, top.Format = "./", tar.TypeDir, tar.FormatGNU
		members := [][]byte{slices.Concat(entry(t, top, ""), file(t, "a", "one")), file(t, "b", "two"), endBlocks}
		for _, format := range []string{"gzip", "zstd"} {
			for kept := 1; kept <= len(members); kept++ {
				_, err := list(archiveOf(compress(t, format, members[:kept]...)).OpenWithRuns(nil))
				if whole := kept == len(members); whole != (err == nil) {
					t.Errorf("%s of %q with %d members: got %v", format, top.Uname, kept, err)
				}
			}
		}
	}
}
