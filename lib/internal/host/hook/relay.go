package hook

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// linger is how long output is awaited after the shell has ended, if something still holds the pipe.
	linger = 100 * time.Millisecond
	// pipeLimit is the most that a pipe can be made to hold.
	pipeLimit = 1 << 20
)

// relay copies a hook's output as it comes.
type relay struct {
	pipe *os.File
	to   io.Writer
	done chan error
	last byte
}

func startRelay(pipe *os.File, to io.Writer) *relay {
	r := &relay{pipe: pipe, to: to, done: make(chan error, 1), last: '\n'}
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

// write drops errors: a hook must not fail because no one is listening.
func (r *relay) write(p []byte) {
	if len(p) > 0 {
		_, _ = r.to.Write(p)
		r.last = p[len(p)-1]
	}
}

// finish is called when the shell has ended.
func (r *relay) finish() {
	_ = r.pipe.SetReadDeadline(time.Now().Add(linger))
	if err := <-r.done; !errors.Is(err, io.EOF) {
		r.flush()
		adopt(r.pipe)
	}
	_ = r.pipe.Close()
	if log, ok := r.to.(interface{ EndLine() }); ok && r.last != '\n' {
		log.EndLine()
	}
}

// flush takes what is still in the pipe because our own reader was slow.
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

// adopt leaves the pipe to a reader that discards what a daemon prints and ends
// with it. With no reader, the daemon's next write would kill it.
func adopt(pipe *os.File) {
	reader := shell("cat; while read -r _; do :; done")
	reader.Stdin, reader.Dir = pipe, "/"
	if reader.Start() == nil {
		go func() { _ = reader.Wait() }()
	}
}
