package pipeline

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/record"
	"github.com/stretcher/stretcher/lib/job"
)

// maxPasses allows for a halt in mid-download, a stand-in, and the release that was asked for.
const maxPasses = 3

// runPasses runs the pipeline, and again on the same input while the final record asks for that.
// Only a watch's handler stays for a pass that may take as long as a bake: a boot script must go on.
func runPasses(ctx context.Context, p cli.Process, o Options, log *logging.Logger) int {
	input, err := keepInput(&p)
	if err != nil {
		rec := record.NewRecord()
		record.Fail(rec, log, err)
		return conclude(p, o, log, rec, cli.ExitFailed)
	}
	var fetchArgs []string
	for pass := 1; ; pass++ {
		rec, code := run(ctx, p, o, log, fetchArgs)
		if rec == nil {
			return code
		}
		again := rec.Again == job.AgainNow || rec.Again == job.AgainLater && isHandler(p)
		if !again || input == nil || pass == maxPasses || ctx.Err() != nil {
			if rec.Again != "" {
				log.Infof("run this again for the announced release; a watch does that by itself")
			}
			return conclude(p, o, log, rec, code)
		}
		if rec.Again == job.AgainLater {
			conclude(p, o, log, rec, code)
			fetchArgs = []string{"--no-stand-in"} // a host whose stand-in has failed still looks new
		}
		log.Infof("handling the same trigger again")
		p.Stdin = bytes.NewReader(input())
	}
}

// keepInput passes stdin on through a pipe, and returns a function that gives all of it once it has ended.
// A pipe and not a reader, because a child's Wait would otherwise wait for stdin to end.
func keepInput(p *cli.Process) (func() []byte, error) {
	if file, ok := p.Stdin.(*os.File); ok && isDevice(file) {
		return nil, nil // st-fetch must see the terminal to say what it is waiting for
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("pass on stdin: %w", err)
	}
	stdin, kept := p.Stdin, make(chan []byte, 1)
	go func() {
		var data bytes.Buffer
		_, _ = io.Copy(io.MultiWriter(&data, writer), io.LimitReader(stdin, record.MaxInput+1))
		_ = writer.Close()
		kept <- data.Bytes()
	}()
	p.Stdin = reader
	return sync.OnceValue(func() []byte { return <-kept }), nil
}

func isDevice(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

// isHandler reports whether a Consul watch has started this process.
// One that a hook starts inherits the watch's CONSUL_INDEX, but is not its handler.
func isHandler(p cli.Process) bool {
	index := p.Getenv("CONSUL_INDEX")
	return index != "" && index != p.Getenv(record.OuterIndex)
}
