package dest_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretcher/stretcher/lib/internal/archive"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/host/dest"
	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/job"
)

// site is one dest, with one strategy.
type site struct {
	*testing.T
	strategy job.Strategy
	path     string
	host     dest.Host
}

// eachStrategy runs a test of the contract on every Dest that has files.
func eachStrategy(t *testing.T, test func(site)) {
	for _, strategy := range []job.Strategy{job.Rsync, job.Move, job.Symlink} {
		t.Run(string(strategy), func(t *testing.T) {
			log := logging.New(io.Discard, "test", "")
			test(site{t, strategy, filepath.Join(t.TempDir(), "app"), dest.Host{
				State: state.Dir{Path: t.TempDir(), Log: log}, CacheDir: t.TempDir(),
				Limits: archive.Limits{Entries: 100, Bytes: 1 << 20}, NoFsync: true, Log: log,
			}})
		})
	}
}

func (s site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// open returns the Dest of a release whose one file, version, holds its name.
func (s site) open(version string, excludes ...string) (dest.Dest, *job.Record) {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	header := &tar.Header{Name: "version", Mode: 0o644, Size: int64(len(version)), Uid: os.Getuid(), Gid: os.Getgid()}
	s.must(w.WriteHeader(header))
	_, err := io.WriteString(w, version)
	s.must(err)
	s.must(w.Close())
	path := filepath.Join(s.host.CacheDir, version)
	s.must(os.WriteFile(path, data.Bytes(), 0o600))

	rec := &job.Record{Release: version, Archive: &job.Archive{Path: path}, Manifest: &job.Manifest{
		Src: "file://" + path, Checksum: fmt.Sprintf("%x", sha256.Sum256(data.Bytes())), Excludes: excludes,
		Dest: s.path, DestMode: new(job.Mode(0o755)), SyncStrategy: s.strategy, Keep: new(5),
		Commands: job.Commands{Pre: []string{"the test plays this hook"}},
	}}
	d, err := dest.Open(s.host, rec)
	s.must(err)
	s.Cleanup(d.Close)
	return d, rec
}

// commit plays the pre hook, which mv needs to make room, and then commits a staged release.
func (s site) commit(d dest.Dest) {
	if s.strategy == job.Move {
		s.must(os.RemoveAll(s.path))
	}
	s.must(d.Recheck(s.Context(), true))
	_, err := d.Commit()
	s.must(err)
}

func (s site) deploy(version string) state.Deploy {
	d, rec := s.open(version)
	s.must(d.Stage(s.Context(), dest.Request{}))
	s.commit(d)
	d.Finish(true)
	return state.Deploy{Release: version, Dir: d.Staged().Name, Manifest: rec.Manifest, Archive: rec.Archive}
}

// served is the path of a file as the service sees it.
func (s site) served(name string) string {
	if s.strategy == job.Symlink {
		return filepath.Join(s.path, "current", name)
	}
	return filepath.Join(s.path, name)
}

func (s site) wantLive(want string) {
	s.Helper()
	if got, _ := os.ReadFile(s.served("version")); string(got) != want {
		s.Fatalf("%q is live, want %q", got, want)
	}
}

func TestOnlyCommitChangesWhatIsLive(t *testing.T) {
	eachStrategy(t, func(s site) {
		s.deploy("v1")
		d, _ := s.open("v2")
		s.must(d.Stage(s.Context(), dest.Request{}))
		s.must(d.Recheck(s.Context(), false))
		s.wantLive("v1")
		s.commit(d)
		s.wantLive("v2")
		if d.Live() != d.Staged() {
			s.Fatalf("%+v is live, but %+v was committed", d.Live(), d.Staged())
		}
	})
}

func TestAReleaseThatIsOnlyStagedLeavesTheHostEmpty(t *testing.T) {
	eachStrategy(t, func(s site) {
		d, rec := s.open("v1")
		s.must(d.Stage(s.Context(), dest.Request{}))
		if d.HasFiles() || !dest.Empty(rec.Manifest) {
			s.Fatal("not empty before the commit")
		}
		s.commit(d)
		if !d.HasFiles() || dest.Empty(rec.Manifest) {
			s.Fatal("empty after the commit")
		}
	})
}

func TestRestoreBringsBackAnEarlierDeploy(t *testing.T) {
	eachStrategy(t, func(s site) {
		first := s.deploy("v1")
		d, _ := s.open("v2")
		s.must(d.Stage(s.Context(), dest.Request{}))
		s.commit(d)
		d.Finish(false)
		restored, err := d.Restore(s.Context(), first)
		s.must(err)
		s.wantLive("v1")
		if restored.Dir != d.Live() {
			s.Fatalf("restored %+v, but %+v is live", restored.Dir, d.Live())
		}
	})
}

func TestPlanCountsTheChangeAndMakesNone(t *testing.T) {
	eachStrategy(t, func(s site) {
		s.deploy("v1")
		d, _ := s.open("v2")
		report, err := d.Plan(s.Context(), dest.Request{})
		s.must(err)
		if report.Changed != 1 || report.Added+report.Deleted != 0 {
			s.Fatalf("planned %+v", report)
		}
		s.wantLive("v1")
	})
}

func TestWhatADestProtectsSurvivesARollback(t *testing.T) {
	eachStrategy(t, func(s site) {
		s.deploy("v1")
		newer, _ := s.open("v2", "/upload")
		s.must(newer.Stage(s.Context(), dest.Request{}))
		s.commit(newer)
		newer.Finish(true)
		s.must(os.WriteFile(s.served("upload"), nil, 0o600))

		d, _ := s.open("v1")
		s.must(d.Stage(s.Context(), dest.Request{Spare: []state.Deploy{{Protects: newer.Protects()}}}))
		s.commit(d)
		_, err := os.Stat(s.served("upload"))
		promised := strings.Contains(strings.Join(newer.Protects(), " "), "/upload")
		if kept := err == nil; kept != promised || promised != (s.strategy == job.Rsync) {
			s.Fatalf("it protects %q; the upload: %v", newer.Protects(), err)
		}
	})
}

func TestEmptyOverlooksWhatNoReleaseHasPutThere(t *testing.T) {
	top := t.TempDir()
	stable, dated := &job.Manifest{Dest: top + "/releases"}, &job.Manifest{Dest: top + "/releases/new"}
	for _, name := range []string{"lost+found", ".stretcher-stage-1", ".stretcher-stage-2", "old"} {
		if err := os.MkdirAll(filepath.Join(top, "releases", name), 0o700); err != nil {
			t.Fatal(err)
		}
		if want := name != "old"; dest.Empty(stable) != want || dest.Empty(dated) != want {
			t.Errorf("with %s, want empty to be %v", name, want)
		}
	}
	if dest.Empty(&job.Manifest{}) {
		t.Error("a manifest with only commands finds the host empty")
	}
}

func TestPreviewAndDriftLeaveTheStagedReleaseAlone(t *testing.T) {
	eachStrategy(t, func(s site) {
		live := s.deploy("v1")
		s.must(os.WriteFile(s.served("version"), []byte("edited"), 0o644))
		s.must(os.WriteFile(s.served("notes"), nil, 0o644))
		d, _ := s.open("v2")
		s.must(d.Stage(s.Context(), dest.Request{}))

		report, err := d.Preview(s.Context())
		s.must(err)
		drift, err := dest.Drift(s.Context(), d, live)
		s.must(err)
		if got, want := fmt.Sprint(report.Changes, drift), "[- notes ~ version] [+ notes ~ version]"; got != want {
			s.Fatalf("the changes and the drift are %s, want %s", got, want)
		}
		s.wantLive("edited")
		s.commit(d)
		s.wantLive("v2")
	})
}

func TestAnUntouchedDestHasNoDrift(t *testing.T) {
	eachStrategy(t, func(s site) {
		live := s.deploy("v1")
		d, _ := s.open("v2")
		s.must(d.Stage(s.Context(), dest.Request{}))
		if drift, err := dest.Drift(s.Context(), d, live); err != nil || len(drift) > 0 {
			s.Fatalf("drift %v, error %v", drift, err)
		}
		s.must(os.Remove(live.Archive.Path))
		if _, err := dest.Drift(s.Context(), d, live); err == nil {
			s.Fatal("no error without the live release's archive")
		}
	})
}
