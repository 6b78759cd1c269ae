package piped

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// peekPipe copies the start of what is in a pipe, leaves it there, and reports whether the pipe has a writer.
func peekPipe(pipe *os.File, head []byte) (n int, open bool) {
	var scratch [2]int
	if unix.Pipe2(scratch[:], unix.O_CLOEXEC) != nil {
		return 0, false
	}
	defer func() { _, _ = unix.Close(scratch[0]), unix.Close(scratch[1]) }()
	open = !hungUp(pipe) // first, so that nothing can arrive between an empty look and the end
	copied, err := unix.Tee(int(pipe.Fd()), scratch[1], len(head), unix.SPLICE_F_NONBLOCK)
	if copied <= 0 {
		return 0, isPending(err)
	}
	n, _ = unix.Read(scratch[0], head)
	return max(n, 0), open
}

// peekSocket is peekPipe for the socket that some versions of sshd, and some CI runners, give as stdin.
func peekSocket(socket *os.File, head []byte) (n int, open bool) {
	open = !hungUp(socket)
	n, _, err := unix.Recvfrom(int(socket.Fd()), head, unix.MSG_PEEK|unix.MSG_DONTWAIT)
	if n <= 0 {
		return 0, isPending(err)
	}
	return n, open
}

func isPending(err error) bool { return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) }

func hungUp(file *os.File) bool {
	polled := []unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLRDHUP}}
	_, _ = unix.Poll(polled, 0)
	return polled[0].Revents&(unix.POLLHUP|unix.POLLRDHUP) != 0
}
