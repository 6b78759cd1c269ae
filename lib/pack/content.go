package pack

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

// maxBuffered is the size of the largest file that is held in memory. A larger one is read twice.
const maxBuffered = 8 << 20

var errChanged = hint.With(errors.New("it changed while it was being packed"), "pack after the build has finished")

// readContent calls use with a file's SHA-256 and then its content: the header
// comes first in an archive, and its mtime depends on the hash.
func readContent(dirs openDirs, e entry, buffer []byte, use func(sum []byte, content io.Reader) error) error {
	if e.member != nil {
		return use(e.member.content.sum[:], e.member.open())
	}
	// A symlink or a FIFO may have replaced the file since the walk: do not wait for it. The check at the
	// end fails unless this is still the same file.
	file, err := dirs.parent(e).OpenFile(e.info.Name(), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()

	if size := e.size(); size <= int64(len(buffer)) {
		if _, err := io.ReadFull(file, buffer[:size]); err == io.EOF || err == io.ErrUnexpectedEOF {
			return errChanged
		} else if err != nil {
			return err
		}
		sum := sha256.Sum256(buffer[:size])
		err = use(sum[:], bytes.NewReader(buffer[:size]))
	} else {
		hash := sha256.New()
		if _, err := io.CopyBuffer(hash, io.NewSectionReader(file, 0, size), buffer[:256<<10]); err != nil {
			return err
		}
		err = use(hash.Sum(nil), io.NewSectionReader(file, 0, size))
	}
	if now, statErr := file.Stat(); statErr != nil {
		return statErr
	} else if !unchanged(e.info, now) {
		return errChanged
	}
	return err
}

func unchanged(before, now fs.FileInfo) bool {
	return os.SameFile(before, now) && now.Size() == before.Size() && now.ModTime().Equal(before.ModTime())
}
