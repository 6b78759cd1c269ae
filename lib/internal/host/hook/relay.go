package hook

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// linger is how long to wait for output after the shell exits, if a background process still holds
	// the pipe.
	linger = 100 * time.Millisecond
	// pipeLimit is the largest capacity that a pipe can be given.
	pipeLimit = 1 << 20
)

// relay copies a hook's output as it comes.
type relay struct {
	pipe *os.File
	to   io.Writer
	end  *tail // nil unless the end of the output is kept
	done chan error
	last byte
}

func startRelay(pipe *os.File, to io.Writer, end *tail) *relay {
	r := &relay{pipe: pipe, to: to, end: end, done: make(chan error, 1), last: '\n'}
	go func() {
		buf := make([]byte, 64<<10)
		for {
			n, err := pipe.Read(buf)
			r.write(buf[:n])
			if err != nil {
				r.done <- err
				return
			}
		}
	}()
	return r
}

// write ignores errors: a hook must not fail because the log's reader is gone.
func (r *relay) write(p []byte) {
	if len(p) > 0 {
		_, _ = r.to.Write(p)
		r.last = p[len(p)-1]
	}
	if r.end != nil {
		r.end.add(p)
	}
}

// finish copies the remaining output after the shell has exited, and closes the pipe.
func (r *relay) finish() {
	_ = r.pipe.SetReadDeadline(time.Now().Add(linger))
	if err := <-r.done; !errors.Is(err, io.EOF) {
		r.flush()
		discardInBackground(r.pipe)
	}
	_ = r.pipe.Close()
	if log, ok := r.to.(interface{ EndLine() }); ok && r.last != '\n' {
		log.EndLine()
	}
}

// flush copies what was still in the pipe when the read deadline passed.
func (r *relay) flush() {
	raw, err := r.pipe.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		buf := make([]byte, pipeLimit)
		n, _ := unix.Read(int(fd), buf) // the descriptor does not block
		r.write(buf[:max(n, 0)])
	})
}

// discardInBackground hands the pipe to a process that discards its data until the last writer exits.
// Without a reader, a daemon that the hook started would die of SIGPIPE at its next write.
func discardInBackground(pipe *os.File) {
	reader := shell("cat; while read -r _; do :; done")
	reader.Stdin, reader.Dir = pipe, "/"
	if reader.Start() == nil {
		go func() { _ = reader.Wait() }()
	}
}
