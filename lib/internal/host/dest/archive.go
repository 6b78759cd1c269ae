package dest

import (
	"fmt"
	"os"

	"github.com/stretcher/stretcher/lib/internal/archive"
	"github.com/stretcher/stretcher/lib/internal/host/state"
	"github.com/stretcher/stretcher/lib/internal/host/tree"
	"github.com/stretcher/stretcher/lib/internal/release/checksum"
	"github.com/stretcher/stretcher/lib/job"
)

// archiveFile is an open archive, with the manifest's settings for unpacking it.
type archiveFile struct {
	file *os.File
	spec tree.Spec
}

func (h Host) openArchive(m *job.Manifest, path string) (archiveFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return archiveFile{}, err
	}
	info, err := file.Stat()
	if err != nil {
		_ = file.Close()
		return archiveFile{}, err
	}
	spec := tree.Spec{
		Archive: archive.File{Data: file, Size: info.Size(), Sum: checksum.Sum(m.Checksum), Limits: h.Limits},
		Dest:    m.Dest, Mode: uint32(*m.DestMode), Whole: m.SyncStrategy == job.Move,
		Guarded: []string{h.State.Path, h.CacheDir}, User: tree.CurrentUser(), NoFsync: h.NoFsync,
	}
	spec.User.NoOwners, spec.IgnoreReceipt = h.NoOwners, h.IgnoreReceipt
	if m.SyncStrategy != job.Move {
		spec.Excludes, spec.ExcludeFrom = m.Excludes, m.ExcludeFrom
	}
	return archiveFile{file, spec}, nil
}

// Close implements Dest.
func (a archiveFile) Close() { _ = a.file.Close() }

// errOtherStrategy refuses to restore across a change to or from symlink, which arranges dest differently.
func errOtherStrategy(to state.Deploy) error {
	return fmt.Errorf("release %s was deployed with sync_strategy %s", to.Release, to.Manifest.SyncStrategy)
}
