package result

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/command/process"
	"github.com/stretcher/stretcher/lib/internal/command/record"
)

// startRecordEarly prints the record's first bytes as soon as stdout is seen to lead to st-status.
// Behind ssh or docker exec, st-status has no other way to tell a command at work from an idle stdin. Any other
// reader gets the record in one piece, since on a terminal the log would land in the midst of it.
// The result ends the search, and returns the writer to print the whole record to.
func startRecordEarly(ctx context.Context, stdout io.Writer) (finish func() io.Writer) {
	file, ok := stdout.(*os.File)
	if !ok {
		return func() io.Writer { return stdout }
	}
	ctx, cancel := context.WithCancel(ctx)
	printed := make(chan int, 1)
	go func() {
		n := 0
		if awaitStatus(ctx, file) {
			n, _ = file.WriteString(record.RecordStart)
		}
		printed <- n
	}()
	return func() io.Writer {
		cancel()
		return &skipper{stdout, <-printed}
	}
}

// awaitStatus looks again and again, less and less often, since the reader may start after this process.
func awaitStatus(ctx context.Context, stdout *os.File) bool {
	pipe, err := stdout.Stat()
	if err != nil || pipe.Mode()&os.ModeNamedPipe == 0 {
		return false
	}
	for wait := 20 * time.Millisecond; ; wait *= 2 {
		_, others := process.All().Split()
		if leadsToStatus(pipe, others) {
			return true
		}
		if pause.For(ctx, wait) != nil {
			return false
		}
	}
}

// leadsToStatus follows a pipeline to a command that has st-status in its command line.
func leadsToStatus(pipe os.FileInfo, all process.Table) bool {
	reads := func(p process.Process) bool { return p.Reads(pipe) }
	rest := all.Where(func(p process.Process) bool { return !reads(p) })
	return slices.ContainsFunc(all.Where(reads), func(p process.Process) bool {
		next := p.File(1)
		return strings.Contains(strings.Join(p.Args(), " "), "st-status") ||
			next != nil && next.Mode()&os.ModeNamedPipe != 0 && leadsToStatus(next, rest)
	})
}

// skipper drops the first bytes that are written to it.
type skipper struct {
	out  io.Writer
	skip int
}

func (s *skipper) Write(data []byte) (int, error) {
	dropped := min(s.skip, len(data))
	s.skip -= dropped
	n, err := s.out.Write(data[dropped:])
	return dropped + n, err
}
