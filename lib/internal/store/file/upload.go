package file

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretcher/stretcher/lib/internal/command/atomicfile"
	"github.com/stretcher/stretcher/lib/internal/store/backend"
)

const tempPrefix = ".upload-"

// Upload writes a file by rename, and returns once it is on disk. It first removes what killed uploads
// have left in the same directory.
func Upload(ctx context.Context, o Object, u *backend.Upload) error {
	path := string(o)
	if strings.HasSuffix(path, "/") {
		return errors.New("the URL names a directory")
	}
	dir := filepath.Dir(path)
	if err := makeDirs(dir); err != nil {
		return err
	}
	atomicfile.RemoveAbandoned(dir, tempPrefix)
	temp, err := atomicfile.Claim(dir, tempPrefix, 0o600)
	if err != nil {
		return err
	}
	defer temp.Discard()
	if err := fill(ctx, temp.File.File, u); err != nil {
		return err
	}
	return temp.Commit(path, true)
}

func fill(ctx context.Context, temp *os.File, u *backend.Upload) error {
	const step = 1 << 20
	a := u.Begin(u.Size)
	in := a.Section(0)
	for left := u.Size; left > 0 && ctx.Err() == nil; left -= step {
		if _, err := io.CopyN(temp, in, min(left, step)); errors.Is(err, io.EOF) {
			return errors.New("the file shrank while it was read")
		} else if err != nil {
			return err
		}
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	a.End(true)
	// Whatever the umask: hosts, and web servers, read it as other users.
	return temp.Chmod(0o644)
}

// makeDirs creates the missing directories of a path, readable by all, and syncs them.
func makeDirs(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDirs(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	info, err := os.Stat(dir)
	if err == nil && info.Mode()&0o755 != 0o755 {
		err = os.Chmod(dir, info.Mode()|0o755)
	}
	if err != nil {
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(dir))
}
