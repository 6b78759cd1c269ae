// Package piped tells whether stdin brings a job record, for a command that can do without one.
package piped

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/pause"
	"github.com/stretcher/stretcher/lib/internal/command/process"
	"github.com/stretcher/stretcher/lib/internal/command/record"
)

const (
	peekSize     = 32 << 10 // half of what a pipe holds
	peekInterval = 20 * time.Millisecond

	// settleTime is how long a command such as true or echo takes to end. One that lasts longer is a producer.
	settleTime = 200 * time.Millisecond
	// graceTime is how long a patient wait gives a writer that cannot be seen, as behind ssh, to begin a record.
	graceTime = time.Second
	// NoticeTime is when a wait for a producer is explained on stderr.
	NoticeTime = 2 * time.Second
)

// Input is the stdin of a run that was given an app's name. It may be the output of st-push or st-fleet,
// or anything that was inherited, so nothing is consumed until it is known to be a record.
type Input struct {
	file *os.File
	info os.FileInfo
}

// Open reports false for a stdin that is no open file.
func Open(stdin io.Reader) (Input, bool) {
	file, _ := stdin.(*os.File)
	info, err := file.Stat()
	return Input{file, info}, err == nil
}

// peek returns the first bytes that are there now, and whether more may come.
func (in Input) peek() (head []byte, open bool) {
	head = make([]byte, peekSize)
	n := 0
	switch mode := in.info.Mode(); {
	case mode&os.ModeNamedPipe != 0:
		n, open = peekPipe(in.file, head)
	case mode&os.ModeSocket != 0:
		n, open = peekSocket(in.file, head)
	case mode.IsRegular():
		if at, err := in.file.Seek(0, io.SeekCurrent); err == nil {
			n, _ = in.file.ReadAt(head, at)
		}
	}
	return head[:n], open
}

// HasRecord reports whether a record has begun to arrive.
func (in Input) HasRecord() bool {
	head, _ := in.peek()
	return holdsRecord(head)
}

// holdsRecord also finds a record that other output comes before, so that it is refused and not overlooked.
func holdsRecord(head []byte) bool {
	if bytes.HasPrefix(head, []byte(record.RecordStart)) || bytes.Contains(head, []byte("\n"+record.RecordStart)) {
		return true
	}
	_, err := record.Decode(head) // jq may have reformatted it
	return err == nil
}

// AwaitRecord reports whether stdin brings a record, and waits for as long as a producer may write one.
// To look at the fleet before st-push is done would be to judge the release before this one.
// With patient, a writer that cannot be seen gets a moment too.
func (in Input) AwaitRecord(ctx context.Context, log *logging.Logger, patient bool) (bool, error) {
	ignoreStdin := "if stdin is not meant for " + log.Command() + ", add </dev/null"
	var (
		start, nextScan = time.Now(), time.Duration(0)
		writers         process.Table
		expected, said  bool
	)
	for {
		head, open := in.peek()
		waited, gone := time.Since(start), !open
		if open && waited >= nextScan && !holdsRecord(head) {
			writers, nextScan = producers(in.info), waited+min(max(waited/2, settleTime), 2*time.Second)
			lasts := len(writers) > 0 && waited >= settleTime
			expected = expected || lasts || slices.ContainsFunc(writers, isAnnouncer)
			head, open = in.peek() // a writer may have printed and ended meanwhile
			gone = !open
		}
		switch {
		case holdsRecord(head):
			return true, nil
		case expected && (gone || len(head) == peekSize):
			err := fmt.Errorf("the command before %s printed no record, so no new release is known", log.Command())
			return false, hint.With(err, "see that command's log; %s", ignoreStdin)
		case gone, len(writers) == 0 && (!patient || len(head) > 0 || waited >= graceTime):
			return false, nil
		case len(writers) > 0 && waited >= NoticeTime && !said:
			log.Infof("waiting for a record on stdin, from %q; %s", writers[0].Name, ignoreStdin)
			said = true
		}
		if err := pause.For(ctx, peekInterval); err != nil {
			return false, fmt.Errorf("wait for a record on stdin: %w", err)
		}
	}
}

// UntilRecord returns a context that ends when a record begins to arrive.
func (in Input) UntilRecord(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		for open := true; open && pause.For(ctx, 5*peekInterval) == nil; {
			var head []byte
			head, open = in.peek()
			if holdsRecord(head) {
				cancel()
			}
		}
	}()
	return ctx, cancel
}
