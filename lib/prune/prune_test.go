package prune

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretcher/stretcher/lib/internal/archive/chunk"
	"github.com/stretcher/stretcher/lib/internal/archive/index"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/fleet"
	"github.com/stretcher/stretcher/lib/internal/fleet/board"
	"github.com/stretcher/stretcher/lib/internal/fleet/fleettest"
	"github.com/stretcher/stretcher/lib/internal/release/manifest"
	"github.com/stretcher/stretcher/lib/internal/release/trust"
	"github.com/stretcher/stretcher/lib/internal/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scene is a directory of signed releases, and a board.
type scene struct {
	t     *testing.T
	dir   string
	world *fleettest.World
	needs map[string][]string // the files that each manifest needs
	// silence is the error of each request to the board.
	silence error
}

func newScene(t *testing.T) *scene {
	return &scene{t: t, dir: t.TempDir(), world: fleettest.New(), needs: map[string][]string{}}
}

// push stores a release as st-push does, and returns its manifest's name. Equal builds share an archive.
func (s *scene) push(build, comment string, age time.Duration) string {
	sum := sha256.Sum256([]byte(build))
	archive := fmt.Sprintf("%x.tar.gz", sum)
	text := fmt.Sprintf("# %s\napp: web\ndest: /srv/web\nsrc: https://cdn.example/%s\nchecksum: %x\n",
		comment, archive, sum)
	name := manifest.SignedName(manifest.Release([]byte(text)), 1)
	s.needs[name] = []string{archive, archive + index.Suffix, name + trust.SignatureSuffix}
	when := time.Now().Add(-age)
	for _, f := range [][2]string{
		{archive, build},
		{archive + index.Suffix, string(index.Encode(index.Table{Format: chunk.Gzip, Archive: sum}, new(index.Times)))},
		{name + trust.SignatureSuffix, "\ntrusted comment: file:" + name + "\thashed\n"},
		{name, text}, {manifest.LatestName, text},
	} {
		temp := filepath.Join(s.dir, "temp")
		must(s.t, os.WriteFile(temp, []byte(f[1]), 0o600))
		must(s.t, os.Chtimes(temp, when, when))
		must(s.t, os.Rename(temp, filepath.Join(s.dir, f[0])))
	}
	return name
}

func (s *scene) files() (names []string) {
	entries, err := os.ReadDir(s.dir)
	must(s.t, err)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

func (s *scene) wantWhole() {
	s.t.Helper()
	files := s.files()
	for _, name := range files {
		for _, needed := range s.needs[name] {
			if !slices.Contains(files, needed) {
				s.t.Fatalf("%s lacks %s in %q", name, needed, files)
			}
		}
	}
}

// wantOnly checks that these releases are there, whole, and nothing else.
func (s *scene) wantOnly(manifests ...string) {
	s.t.Helper()
	want := []string{manifest.LatestName}
	for _, name := range manifests {
		want = append(append(want, name), s.needs[name]...)
	}
	if want := slices.Compact(slices.Sorted(slices.Values(want))); !slices.Equal(s.files(), want) {
		s.t.Fatalf("got %q, want %q", s.files(), want)
	}
}

// steppedFolder makes one request at a time, and calls before ahead of each.
type steppedFolder struct {
	*store.Folder
	mu     sync.Mutex
	steps  int
	before func(step int) error
}

func (f *steppedFolder) step(request func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.steps++
	if err := f.before(f.steps); err != nil {
		return err
	}
	return request()
}

func (f *steppedFolder) List(ctx context.Context) (listing store.Listing, err error) {
	err = f.step(func() error {
		listing, err = f.Folder.List(ctx)
		return err
	})
	return listing, err
}

func (f *steppedFolder) Copy(ctx context.Context, from store.Entry, to string) error {
	return f.step(func() error { return f.Folder.Copy(ctx, from, to) })
}

func (f *steppedFolder) Delete(ctx context.Context, e store.Entry) error {
	return f.step(func() error { return f.Folder.Delete(ctx, e) })
}

// pruner keeps one release, and knows of no variable that names Consul.
func (s *scene) pruner(before func(step int) error) *pruner {
	log := logging.New(io.Discard, "test", "text")
	client, err := store.New(store.Config{}, log)
	must(s.t, err)
	folder, err := store.OpenFolder(client, (&url.URL{Scheme: "file", Path: s.dir}).String())
	must(s.t, err)
	o := Options{Keep: 1, Delete: true}
	f := newFleetReader(o, func(string) string { return "" })
	f.connect = func() (fleet.Board, error) {
		return s.world.Client("a1", func(context.Context, fleettest.Request) error { return s.silence }), nil
	}
	return newPruner(o, log, &steppedFolder{Folder: folder, before: before}, newReader(client, folder), f)
}

func undisturbed(int) error { return nil }

// atEveryStep runs a test for each request that pruning an old release takes.
func atEveryStep(t *testing.T, test func(s *scene, old, newest string, at int)) {
	setUp := func(t *testing.T) (s *scene, old, newest string) {
		s = newScene(t)
		return s, s.push("one", "", 2*day), s.push("two", "", day)
	}
	s, _, newest := setUp(t)
	var steps int
	must(t, s.pruner(func(step int) error { steps = step; return nil }).prune(t.Context()))
	s.wantOnly(newest)
	for at := 1; at <= steps; at++ {
		t.Run(fmt.Sprint(at), func(t *testing.T) {
			s, old, newest := setUp(t)
			test(s, old, newest, at)
		})
	}
}

// pruneWith prunes, and lets something happen just before one request.
func (s *scene) pruneWith(at int, meanwhile func()) error {
	return s.pruner(func(step int) error {
		if step == at {
			meanwhile()
		}
		return nil
	}).prune(s.t.Context())
}

func TestAKilledRunBreaksNothingAndTheNextFinishes(t *testing.T) {
	atEveryStep(t, func(s *scene, _, newest string, at int) {
		killed := errors.New("killed")
		err := s.pruner(func(step int) error {
			if step >= at {
				return killed
			}
			return nil
		}).prune(s.t.Context())
		if !errors.Is(err, killed) {
			s.t.Fatalf("got %v", err)
		}
		s.wantWhole()
		must(s.t, s.pruner(undisturbed).prune(s.t.Context()))
		s.wantOnly(newest)
	})
}

// The push here does not look again after its upload, like that of 1.0.0.
func TestAPushOfTheOldArchiveAtAnyStepStaysWhole(t *testing.T) {
	for _, comment := range []string{"", "another manifest"} {
		atEveryStep(t, func(s *scene, _, _ string, at int) {
			var pushed string
			must(s.t, s.pruneWith(at, func() { pushed = s.push("one", comment, 0) }))
			s.wantWhole()
			must(s.t, s.pruner(undisturbed).prune(s.t.Context()))
			s.wantOnly(pushed)
		})
	}
}

func TestAReleaseThatIsAnnouncedWhileItIsThereStays(t *testing.T) {
	atEveryStep(t, func(s *scene, old, newest string, at int) {
		want := []string{newest}
		must(s.t, s.pruneWith(at, func() {
			if slices.Contains(s.files(), old) {
				must(s.t, board.WriteKey(s.t.Context(), s.world.Client("a1", nil), "deploy/web", "s3://b/"+old))
				want = append(want, old)
			}
		}))
		s.wantOnly(want...)
	})
}

func TestAPushStaysWholeWhenConsulFallsSilentMidway(t *testing.T) {
	atEveryStep(t, func(s *scene, _, _ string, at int) {
		err := s.pruneWith(at, func() {
			s.silence = errors.New("silent")
			s.push("one", "another manifest", 0)
		})
		if err != nil && !errors.Is(err, s.silence) {
			s.t.Fatal(err)
		}
		s.wantWhole()
	})
}

func TestOnlyAnUnnamedConsulMayBeAbsent(t *testing.T) {
	s := newScene(t)
	old, newest := s.push("one", "", 2*day), s.push("two", "", day)
	s.silence = errors.New("no leader")
	if err := s.pruner(undisturbed).prune(t.Context()); !errors.Is(err, s.silence) {
		t.Fatalf("an agent that answers with an error: %v", err)
	}
	s.silence = nil
	if err := s.pruneWith(2, func() { s.silence = syscall.ECONNREFUSED }); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Fatalf("an agent that has answered before: %v", err)
	}
	if !slices.Contains(s.files(), old) {
		t.Fatal("the old release is gone")
	}
	pr := s.pruner(undisturbed)
	must(t, pr.prune(t.Context()))
	s.wantOnly(newest)
	if !strings.Contains(strings.Join(pr.report.Unchecked, ""), notChecked) {
		t.Fatalf("got %q", pr.report.Unchecked)
	}
}

func TestManyReleasesTakeSeveralRounds(t *testing.T) {
	s := newScene(t)
	var newest string
	for i := range roundGroups + 10 {
		newest = s.push(fmt.Sprint(i%7), fmt.Sprint(i), 2*day-time.Duration(i)*time.Minute)
	}
	must(t, s.pruner(undisturbed).prune(t.Context()))
	s.wantOnly(newest)
}

func TestAge(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0s", "90": "1m30s", "30d": "30d", "2w": "14d", "1.5d": "36h", "1w2d3h": "219h", "90m": "1h30m",
		"": "", "-1d": "", "-5": "", "d": "", "1d5": "", "1d-1h": "", "3 days": "", "1y": "", "inf": "", "999999w": "",
	} {
		var age Age
		err := age.UnmarshalText([]byte(text))
		if (err != nil) != (want == "") || err == nil && age.String() != want {
			t.Errorf("%q: got %s, %v", text, age, err)
		}
	}
}
