// Package hook runs the shell commands of a manifest.
package hook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

// killAfter is how long a hook that is being ended gets between SIGTERM and SIGKILL.
const killAfter = 5 * time.Second

// Hook is one command and its surroundings.
type Hook struct {
	Command string
	Env     []string
	Timeout time.Duration // 0 sets no limit
	Stdin   io.Reader     // nil is /dev/null
	Stdout  io.Writer     // nil is Stderr
	Stderr  io.Writer
}

var program = regexp.MustCompile(`^\s*([\w./+-]+)(?:\s|;|$)`)

// Label names the hook at an index of a list, for the log. It shows the program
// but no argument, since a template may have put a secret there.
func Label(list string, index int, command string) string {
	label := fmt.Sprintf("%s hook %d", list, index+1)
	if match := program.FindStringSubmatch(command); match != nil {
		label += " (" + match[1] + ")"
	}
	return label
}

// Run waits for the shell alone, not for what that leaves running. At the
// timeout, or when ctx ends, it ends the shell's whole process group.
func (h Hook) Run(ctx context.Context) error {
	if h.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, h.Timeout,
			hint.With(fmt.Errorf("timed out after %s", h.Timeout), "allow more with commands.timeout or --hook-timeout"))
		defer cancel()
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	cmd := shell(h.Command)
	cmd.Env = h.Env
	streams, err := h.connect(cmd)
	defer streams.close()
	if err == nil {
		err = cmd.Start()
	}
	streams.started()
	if err != nil {
		return fmt.Errorf("start: %w", err)
	}

	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	select {
	case err := <-done:
		return describe(err)
	case <-ctx.Done():
		endGroup(cmd.Process.Pid, done)
		return context.Cause(ctx)
	}
}

// shell runs in a session of its own. That makes it a process group, keeps a
// Ctrl-C meant for the deploy from it, and makes a password prompt fail, not hang.
func shell(command string) *exec.Cmd {
	path, err := exec.LookPath("sh")
	if err != nil {
		path = "/bin/sh"
	}
	return &exec.Cmd{Path: path, Args: []string{"sh", "-c", command}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
}

func endGroup(leader int, done <-chan error) {
	_ = unix.Kill(-leader, unix.SIGTERM)
	for end := time.Now().Add(killAfter); time.Now().Before(end) && unix.Kill(-leader, 0) == nil; {
		time.Sleep(10 * time.Millisecond)
	}
	_ = unix.Kill(-leader, unix.SIGKILL)
	select {
	case <-done:
	case <-time.After(killAfter): // beyond our rights, or stuck in the kernel
	}
}

func describe(err error) error {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			return killed{status.Signal()}
		}
	}
	return err
}

type killed struct{ signal syscall.Signal }

func (k killed) Error() string { return "killed by " + unix.SignalName(k.signal) }

// Stopped reports whether err is that of a hook that SIGTERM, SIGINT or SIGHUP
// ended: the shell itself, or its last command.
func Stopped(err error) bool {
	k, _ := errors.AsType[killed](err)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		k.signal = syscall.Signal(exit.ExitCode() - 128)
	}
	return k.signal == unix.SIGTERM || k.signal == unix.SIGINT || k.signal == unix.SIGHUP
}

// streams are the pipes between a hook and this process.
type streams struct {
	theirs []*os.File
	stdin  *os.File
	relays []*relay
}

func (h Hook) connect(cmd *exec.Cmd) (*streams, error) {
	s := new(streams)
	for _, to := range []io.Writer{h.Stderr, h.Stdout} {
		if to == nil {
			continue
		}
		r, w, err := os.Pipe()
		if err != nil {
			return s, err
		}
		s.theirs, s.relays = append(s.theirs, w), append(s.relays, startRelay(r, to))
	}
	cmd.Stderr, cmd.Stdout = s.theirs[0], s.theirs[len(s.theirs)-1]
	if h.Stdin != nil {
		r, w, err := os.Pipe()
		if err != nil {
			return s, err
		}
		s.theirs, s.stdin, cmd.Stdin = append(s.theirs, r), w, r
		go func() {
			_, _ = io.Copy(w, h.Stdin) // the hook may leave it unread
			_ = w.Close()
		}()
	}
	return s, nil
}

func (s *streams) started() {
	for _, f := range s.theirs {
		_ = f.Close()
	}
}

func (s *streams) close() {
	if s.stdin != nil {
		_ = s.stdin.Close()
	}
	for _, r := range s.relays {
		r.finish()
	}
}
