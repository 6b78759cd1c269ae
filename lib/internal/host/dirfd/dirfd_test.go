package dirfd_test

import (
	"errors"
	"io"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture opens a directory that holds file, dir/inner, and a symlink to each of file and dir.
func fixture(t *testing.T) (dirfd.Dir, string) {
	path := t.TempDir()
	must(t, os.Mkdir(path+"/dir", 0o755))
	must(t, os.WriteFile(path+"/dir/inner", []byte("inner"), 0o644))
	must(t, os.WriteFile(path+"/file", []byte("file"), 0o644))
	must(t, os.Symlink("dir", path+"/to-dir"))
	must(t, os.Symlink("file", path+"/to-file"))
	d, err := dirfd.Cwd.OpenDir(path)
	must(t, err)
	t.Cleanup(d.Close)
	return d, path
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s has %q, want %q (%v)", path, got, want, err)
	}
}

func TestSymlinksAreNotFollowed(t *testing.T) {
	d, _ := fixture(t)
	if _, err := d.OpenDir("to-dir"); !errors.Is(err, unix.ENOTDIR) && !errors.Is(err, unix.ELOOP) {
		t.Error("OpenDir:", err)
	}
	if _, err := d.Open("to-file"); !errors.Is(err, unix.ELOOP) {
		t.Error("Open:", err)
	}
	if _, err := d.Create("to-file", 0o644); !errors.Is(err, unix.EEXIST) {
		t.Error("Create:", err)
	}
	must(t, d.SetMtime("file", 5e9))
	must(t, d.SetMtime("to-file", 7e9))
	if link, err := d.Lstat("to-file"); err != nil || link.Type() != unix.S_IFLNK || link.Mtime != 7e9 {
		t.Errorf("the link is %+v, %v", link, err)
	}
	if file, err := d.Lstat("file"); err != nil || file.Mtime != 5e9 {
		t.Errorf("its target is %+v, %v", file, err)
	}
}

func TestAWrittenFileReadsBackWithItsAttributes(t *testing.T) {
	d, _ := fixture(t)
	w, err := d.Create("new", 0o600)
	must(t, err)
	_, err = w.Write([]byte("content"))
	must(t, errors.Join(err, w.Chmod(0o751), w.Sync(), w.Close(), d.Link("new", d, "second")))

	r, err := d.Open("second")
	must(t, err)
	defer func() { _ = r.Close() }()
	buf := make([]byte, 10)
	if n, err := r.ReadAt(buf, 3); string(buf[:n]) != "tent" || err != io.EOF {
		t.Errorf("read %q, %v", buf[:n], err)
	}
	if info, err := r.Stat(); err != nil || info.Mode != unix.S_IFREG|0o751 || info.Size != 7 || info.Links != 2 {
		t.Errorf("got %+v, %v", info, err)
	}
}

func TestRenameNewReplacesNothing(t *testing.T) {
	d, path := fixture(t)
	if err := d.RenameNew("to-dir", d, "file"); !errors.Is(err, unix.EEXIST) {
		t.Error("got", err)
	}
	must(t, d.RenameNew("file", d, "free"))
	wantContent(t, path+"/free", "file")
}

func TestExchangePutsAFileInPlaceOfADirectory(t *testing.T) {
	d, path := fixture(t)
	must(t, d.Exchange("file", d, "dir"))
	wantContent(t, path+"/file/inner", "inner")
	wantContent(t, path+"/dir", "file")
}

func TestRemoveAllTakesReadOnlyDirectoriesButNoLinkTargets(t *testing.T) {
	d, path := fixture(t)
	must(t, os.MkdirAll(path+"/old/sub", 0o755))
	must(t, os.Symlink("../../dir", path+"/old/sub/link"))
	must(t, os.Chmod(path+"/old/sub", 0o500))
	must(t, errors.Join(d.RemoveAll("old"), d.RemoveAll("to-dir"), d.RemoveAll("missing")))
	wantContent(t, path+"/dir/inner", "inner")
	for range 2 { // each listing starts from the beginning
		if names, err := d.Names(); err != nil || !slices.Equal(names, []string{"dir", "file", "to-file"}) {
			t.Errorf("left %q, %v", names, err)
		}
	}
}
