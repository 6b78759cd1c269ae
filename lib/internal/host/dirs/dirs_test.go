package dirs

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

var sample = kind{"state", "/system", "XDG_STATE_HOME", ".local/state"}

// plainUser returns a uid other than root's, and a directory of mode 0700 that it owns.
func plainUser(t *testing.T) (uid int, dir string) {
	uid, dir = os.Geteuid(), t.TempDir()
	if uid == 0 {
		uid = 65534
	}
	must(t, os.Chown(dir, uid, -1))
	must(t, os.Chmod(dir, 0o700))
	return uid, dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRootIgnoresItsHomeAndOthersARelativeXDGPath(t *testing.T) {
	uid, home := plainUser(t)
	env := map[string]string{"HOME": home, "XDG_STATE_HOME": "relative"}
	for uid, want := range map[int]string{0: "/system", uid: home + "/.local/state/stretcher"} {
		got, err := sample.defaultPath(uid, func(name string) string { return env[name] }, t.TempDir())
		if err != nil || got != want {
			t.Errorf("uid %d: got %q, %v; want %q", uid, got, err, want)
		}
	}
}

func TestTheTemporaryPlaceMustBePrivate(t *testing.T) {
	uid, own := plainUser(t)
	tmp := t.TempDir()
	base := filepath.Join(tmp, "stretcher-"+strconv.Itoa(uid))
	find := func() (string, error) { return sample.defaultPath(uid, func(string) string { return "" }, tmp) }

	must(t, os.Symlink(own, base))
	if got, err := find(); err == nil {
		t.Errorf("a symlink was accepted: %s", got)
	}
	must(t, os.Remove(base))
	must(t, os.Rename(own, base))
	if got, err := find(); err != nil || got != base+"/state" {
		t.Errorf("got %q, %v", got, err)
	}
	must(t, os.Chmod(base, 0o770))
	if got, err := find(); err == nil {
		t.Errorf("a shared directory was accepted: %s", got)
	}
}
