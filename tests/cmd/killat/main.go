//go:build linux

// Command killat runs a command and signals it at a chosen step, so that a test
// can hit a moment of a deploy however busy the machine is.
//
//	killat -log FILE [-after REGEXP] [-skip N] [-signal NAME] [-only PROGRAM] [-run SHELL] COMMAND...
//
// A step is a system call that changes a file or starts a program, by the command
// or any descendant. The log has a line for each, "PROGRAM CALL PATH", and ends
// with the one that was about to happen when the signal was sent.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

func main() {
	logPath := flag.String("log", os.DevNull, "list the steps in this file")
	after := flag.String("after", "^$", "start counting at the first step that matches")
	skip := flag.Int("skip", 0, "let this many steps pass from there")
	signal := flag.String("signal", "KILL", "the signal to send")
	only := flag.String("only", "", "signal this program, instead of every process")
	instead := flag.String("run", "", "run this shell command at that step, and send no signal")
	flag.Parse()
	steps, err := os.Create(*logPath)
	if err != nil {
		log.Fatal(err)
	}
	t := tracer{
		log: steps, after: regexp.MustCompile(*after), skip: *skip,
		signal: unix.SignalNum("SIG" + *signal), only: *only, instead: *instead, threads: map[int]bool{},
	}
	code, err := t.run(flag.Args())
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

type tracer struct {
	log     io.Writer
	after   *regexp.Regexp
	skip    int
	signal  syscall.Signal
	only    string
	instead string

	threads        map[int]bool
	counting, sent bool
}

const traceAll = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_EXITKILL |
	unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACEEXEC

// run returns the command's exit code, as a shell gives it, once all its descendants have ended.
func (t *tracer) run(args []string) (code int, err error) {
	runtime.LockOSThread() // only the thread that starts a tracee may control it
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	for first := true; ; {
		var status unix.WaitStatus
		tid, err := unix.Wait4(-1, &status, unix.WALL, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.ECHILD):
			return code, nil
		case err != nil:
			return 0, err
		case status.Stopped():
			if first {
				if err := unix.PtraceSetOptions(tid, traceAll); err != nil {
					return 0, err
				}
			}
			first, t.threads[tid] = false, true
			t.resume(tid, status.StopSignal())
		default:
			delete(t.threads, tid)
			if tid == cmd.Process.Pid {
				code = status.ExitStatus()
				if status.Signaled() {
					code = 128 + int(status.Signal())
				}
			}
		}
	}
}

// resume ignores errors: any thread may have been killed meanwhile.
func (t *tracer) resume(tid int, stop syscall.Signal) {
	if t.sent && t.signal == unix.SIGKILL && t.only == "" {
		_ = unix.Kill(tid, unix.SIGKILL) // it may have started after the others were killed
	}
	switch stop {
	case unix.SIGTRAP | 0x80:
		if !t.sent {
			t.count(step(tid))
		}
		stop = 0
	case unix.SIGTRAP, unix.SIGSTOP: // caused by tracing
		stop = 0
	}
	_ = unix.PtraceSyscall(tid, int(stop))
}

func (t *tracer) count(step string) {
	if step == "" {
		return
	}
	_, _ = fmt.Fprintln(t.log, step)
	t.counting = t.counting || t.after.MatchString(step)
	if !t.counting {
		return
	}
	t.skip--
	if t.skip >= 0 {
		return
	}
	t.sent = true
	if t.instead != "" {
		t.signal = 0
		if exec.Command("sh", "-c", t.instead).Run() != nil {
			log.Fatal("failed: ", t.instead)
		}
	}
	for tid := range t.threads {
		if isProcess := unix.Tgkill(tid, tid, 0) == nil; isProcess && (t.only == "" || program(tid) == t.only) {
			_ = unix.Kill(tid, t.signal)
		}
	}
}
