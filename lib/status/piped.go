package status

import (
	"context"
	"io"
	"os"

	"github.com/stretcher/stretcher/lib/internal/command/logging"
)

// RecordComes reports whether stdin brings a job record, for a command that can do without one. It waits
// only while a command before this one in a pipeline is at work, and fails if that ends without a record.
// It consumes nothing.
func RecordComes(ctx context.Context, stdin io.Reader) (bool, error) {
	file, _ := stdin.(*os.File)
	info, err := file.Stat()
	if err != nil {
		return false, nil
	}
	w := &watcher{log: logging.New(io.Discard, "", "")}
	return w.awaitRecord(ctx, input{file, info})
}
