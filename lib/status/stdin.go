package status

import (
	"io"
	"os"

	"github.com/stretcher/stretcher/lib/internal/command/record"
)

// bringsRecord reports whether stdin holds a job record, or is the output of a
// command before this one in a pipeline. It neither waits nor consumes anything.
func bringsRecord(stdin *os.File) bool {
	info, err := stdin.Stat()
	if err != nil {
		return false
	}
	head := make([]byte, len(record.RecordStart))
	if info.Mode()&os.ModeNamedPipe != 0 {
		if fedBySibling(info) { // first, as the writer may print and end between the two looks
			return true
		}
		peek(stdin, head)
	} else if at, err := stdin.Seek(0, io.SeekCurrent); err == nil && info.Mode().IsRegular() {
		_, _ = stdin.ReadAt(head, at)
	}
	return string(head) == record.RecordStart
}
