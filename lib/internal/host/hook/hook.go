// Package hook runs the shell commands of a manifest.
package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/job"
)

// killAfter is the time between SIGTERM and SIGKILL when a hook is stopped.
const killAfter = 5 * time.Second

// Hook is a shell command with its environment, timeout and streams.
type Hook struct {
	Command string
	Env     []string
	Dir     string        // "" is this process's own
	User    *User         // nil is this process's own
	Timeout time.Duration // 0 sets no limit
	Stdin   io.Reader     // nil is /dev/null
	Stdout  io.Writer     // nil is Stderr
	Stderr  io.Writer

	TimeoutKey  string // the setting that Timeout comes from, if it is not one of those for all hooks
	ReportLines int    // how many of the last lines of Stderr an error carries
}

var program = regexp.MustCompile(`^\s*([\w./+-]+)(?:\s|;|$)`)

// Label names the hook at an index of a list, for the log. If the hook has no name, it shows the
// program but no argument, since a template may have put a secret there.
func Label(list job.HookList, index int, h job.Hook) string {
	label := fmt.Sprintf("%s hook %d", list, index+1)
	if h.Name != "" {
		return label + " (" + h.Name + ")"
	}
	if match := program.FindStringSubmatch(h.Run); match != nil {
		label += " (" + match[1] + ")"
	}
	return label
}

// Run runs the command. It waits for the shell only, not for background processes that the shell
// starts. On timeout, or when ctx ends, it kills the shell's whole process group.
func (h Hook) Run(ctx context.Context) error {
	if h.ReportLines <= 0 {
		return h.run(ctx, nil)
	}
	var end tail
	if err := h.run(ctx, &end); err != nil {
		return failure{err, end.lines(h.ReportLines)}
	}
	return nil
}

func (h Hook) run(ctx context.Context, end *tail) error {
	if h.Timeout > 0 {
		var cancel context.CancelFunc
		timedOut := hint.With(fmt.Errorf("timed out after %s", h.Timeout),
			"allow more with %s", cmp.Or(h.TimeoutKey, "commands.timeout or --hook-timeout"))
		ctx, cancel = context.WithTimeoutCause(ctx, h.Timeout, timedOut)
		defer cancel()
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	cmd := h.command()
	streams, err := h.connect(cmd, end)
	defer streams.close()
	if err == nil {
		err = cmd.Start()
	}
	streams.closeChildEnds()
	if err != nil {
		return fmt.Errorf("%s: %w", h.starting(), err)
	}

	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	select {
	case err := <-done:
		return describe(err)
	case <-ctx.Done():
		killGroup(cmd.Process.Pid, done)
		return context.Cause(ctx)
	}
}

func (h Hook) command() *exec.Cmd {
	cmd := shell(h.Command)
	cmd.Env, cmd.Dir = slices.Clone(h.Env), h.Dir
	if h.Dir != "" {
		cmd.Env = append(cmd.Environ(), "PWD="+h.Dir)
	}
	if u := h.User; u != nil {
		cmd.Env = append(cmd.Environ(), "HOME="+u.home, "USER="+u.name, "LOGNAME="+u.name)
		cmd.SysProcAttr.Credential = u.credential
	}
	return cmd
}

// starting names the user and the directory, since the system's error blames sh for a fault of either.
func (h Hook) starting() string {
	action := "start"
	if h.User != nil {
		action += " as user " + h.User.name
	}
	if h.Dir != "" {
		action += " in " + h.Dir
	}
	return action
}

// shell prepares sh in a new session. The hook then has its own process group, does not get a Ctrl-C
// meant for the deploy, and has no terminal, so a password prompt fails instead of hanging.
func shell(command string) *exec.Cmd {
	path, err := exec.LookPath("sh")
	if err != nil {
		path = "/bin/sh"
	}
	return &exec.Cmd{Path: path, Args: []string{"sh", "-c", command}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
}

func killGroup(leader int, done <-chan error) {
	_ = unix.Kill(-leader, unix.SIGTERM)
	for end := time.Now().Add(killAfter); time.Now().Before(end) && unix.Kill(-leader, 0) == nil; {
		time.Sleep(10 * time.Millisecond)
	}
	_ = unix.Kill(-leader, unix.SIGKILL)
	select {
	case <-done:
	case <-time.After(killAfter): // we may not signal it, or it is stuck in the kernel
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

// Stopped reports whether err says that SIGTERM, SIGINT or SIGHUP ended the hook's shell or its last
// command.
func Stopped(err error) bool {
	k, _ := errors.AsType[killed](err)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		k.signal = syscall.Signal(exit.ExitCode() - 128)
	}
	return k.signal == unix.SIGTERM || k.signal == unix.SIGINT || k.signal == unix.SIGHUP
}

// streams are the pipes between a hook and this process.
type streams struct {
	childEnds []*os.File
	stdin     *os.File
	relays    []*relay
}

func (h Hook) connect(cmd *exec.Cmd, end *tail) (*streams, error) {
	s := new(streams)
	for _, to := range []io.Writer{h.Stderr, h.Stdout} {
		if to == nil {
			continue
		}
		r, w, err := os.Pipe()
		if err != nil {
			return s, err
		}
		s.childEnds, s.relays = append(s.childEnds, w), append(s.relays, startRelay(r, to, end))
		end = nil // only the first relay, that of Stderr, keeps it
	}
	cmd.Stderr, cmd.Stdout = s.childEnds[0], s.childEnds[len(s.childEnds)-1]
	if h.Stdin != nil {
		r, w, err := os.Pipe()
		if err != nil {
			return s, err
		}
		s.childEnds, s.stdin, cmd.Stdin = append(s.childEnds, r), w, r
		go func() {
			_, _ = io.Copy(w, h.Stdin) // the hook may leave it unread
			_ = w.Close()
		}()
	}
	if h.User != nil && h.User.credential != nil {
		for _, pipe := range s.childEnds { // only its owner can open a pipe again, as /dev/stderr does
			_ = pipe.Chown(int(h.User.credential.Uid), -1)
		}
	}
	return s, nil
}

func (s *streams) closeChildEnds() {
	for _, f := range s.childEnds {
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
