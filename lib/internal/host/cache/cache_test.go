package cache

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretcher/stretcher/lib/internal/release/checksum"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T) *Cache {
	c, err := Open(t.TempDir())
	must(t, err)
	return c
}

func sumOf(content string) checksum.Sum {
	return checksum.Sum(fmt.Sprintf("%x", sha256.Sum256([]byte(content))))
}

func add(c *Cache, content string) error {
	partial, err := c.Create(sumOf(content))
	if err != nil {
		return err
	}
	defer partial.Close()
	_, err = partial.WriteAt([]byte(content), 0)
	return errors.Join(err, partial.Commit())
}

// age makes an archive's last use, and its reservation, this many days old.
func age(t *testing.T, c *Cache, content string, days int) {
	then := time.Now().AddDate(0, 0, -days)
	must(t, os.Chtimes(c.Path(sumOf(content)), then, then))
	must(t, os.Chtimes(c.path(reservations, string(sumOf(content))), then, then))
}

// wantHeld checks which of the one-letter archives a to d are there.
func wantHeld(t *testing.T, c *Cache, want string) {
	t.Helper()
	var got string
	for content := range strings.SplitSeq("abcd", "") {
		if _, err := os.Stat(c.Path(sumOf(content))); err == nil {
			got += content
		}
	}
	if got != want {
		t.Fatalf("the cache holds %q, want %q", got, want)
	}
}

func count(t *testing.T, c *Cache, sub string) int {
	entries, err := os.ReadDir(c.path(sub, ""))
	must(t, err)
	return len(entries)
}

func TestPruneTakesTheLeastRecentlyUsed(t *testing.T) {
	c := open(t)
	for i, content := range []string{"a", "b", "c", "d"} {
		must(t, add(c, content))
		age(t, c, content, 10-i)
	}
	_, err := c.Lookup(t.Context(), sumOf("a"))
	must(t, err)
	must(t, os.Remove(c.path(reservations, string(sumOf("a")))))
	must(t, c.Prune(2))
	wantHeld(t, c, "ad")
}

func TestPinsOutlastPruningButNotTheirOwner(t *testing.T) {
	c, owner := open(t), filepath.Join(t.TempDir(), "odd\n\nname\xff")
	must(t, os.Mkdir(owner, 0o700))
	for _, content := range []string{"a", "b", "c"} {
		must(t, add(c, content))
		age(t, c, content, 1)
	}
	must(t, c.Pin(owner, []checksum.Sum{sumOf("a"), sumOf("b")}))
	must(t, c.Prune(1))
	wantHeld(t, c, "abc") // pinned archives are beyond the limit

	must(t, c.Pin(owner+"/", []checksum.Sum{sumOf("b")}))
	must(t, c.Prune(0))
	wantHeld(t, c, "b")

	must(t, os.Remove(owner))
	must(t, c.Prune(0))
	wantHeld(t, c, "")
	if left := count(t, c, pins) + count(t, c, reservations); left != 0 {
		t.Errorf("%d pins and reservations are left", left)
	}
}

func TestALeaseLastsUntilThePin(t *testing.T) {
	c, owner := open(t), t.TempDir()
	must(t, add(c, "a"))
	must(t, c.Prune(0))
	wantHeld(t, c, "a")

	must(t, c.Pin(owner, []checksum.Sum{sumOf("a")}))
	must(t, c.Pin(owner, nil))
	must(t, c.Prune(0))
	wantHeld(t, c, "")
}

func TestAnUnchangedPinIsNotWritten(t *testing.T) {
	c, owner := open(t), t.TempDir()
	pin := func(sums ...checksum.Sum) os.FileInfo {
		must(t, c.Pin(owner, sums))
		files, err := c.list(pins)
		must(t, err)
		return files[0]
	}
	if !os.SameFile(pin(sumOf("a"), sumOf("b")), pin(sumOf("b"), sumOf("a"), sumOf("a"))) {
		t.Error("the pin was replaced")
	}
}

func TestOnlyAbandonedPartialsAreSwept(t *testing.T) {
	c := open(t)
	live, err := c.Create(sumOf(""))
	must(t, err)
	defer live.Close()
	must(t, os.WriteFile(c.path(partials, "abandoned"), []byte("x"), 0o600))
	must(t, c.Prune(0))
	must(t, live.Commit())
	if left := count(t, c, partials); left != 0 {
		t.Errorf("%d partial files are left", left)
	}
}

func TestConcurrentUse(t *testing.T) {
	c := open(t)
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 30 {
				err := errors.Join(add(c, "a"), c.Prune(0))
				if _, lookup := c.Lookup(t.Context(), sumOf("a")); err != nil || lookup != nil {
					t.Error(err, lookup)
				}
			}
		})
	}
	group.Wait()
}
