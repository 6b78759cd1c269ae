//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// call says which arguments of a system call are the descriptor and the path of its target.
type call struct {
	name     string
	fd, path int
}

const none = -1

var calls = map[uint64]call{
	unix.SYS_EXECVE:    {"exec", none, 0},
	unix.SYS_OPENAT:    {"create", 0, 1},
	unix.SYS_MKDIRAT:   {"mkdir", 0, 1},
	unix.SYS_SYMLINKAT: {"symlink", 1, 2},
	unix.SYS_LINKAT:    {"link", 2, 3},
	unix.SYS_RENAMEAT:  {"rename", 2, 3},
	unix.SYS_RENAMEAT2: {"rename", 2, 3},
	unix.SYS_UNLINKAT:  {"remove", 0, 1},
	unix.SYS_UTIMENSAT: {"touch", 0, 1},
	unix.SYS_FCHMODAT:  {"chmod", 0, 1},
	unix.SYS_FCHMOD:    {"chmod", 0, none},
	unix.SYS_FCHOWN:    {"chown", 0, none},
	unix.SYS_WRITE:     {"write", 0, none},
	unix.SYS_PWRITE64:  {"write", 0, none},
	unix.SYS_FSYNC:     {"sync", 0, none},
	unix.SYS_SYNCFS:    {"sync", 0, none},
	unix.SYS_FLOCK:     {"lock", 0, none},
}

// syscallInfo is the kernel's struct ptrace_syscall_info, as filled in at an entry.
type syscallInfo struct {
	op   uint8
	_    [23]byte
	nr   uint64
	args [6]uint64
}

// step describes the system call that a stopped thread is about to make, or returns "" if that is no step.
func step(tid int) string {
	var info syscallInfo
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(tid),
		unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	c, ok := calls[info.nr]
	opensExisting := info.nr == unix.SYS_OPENAT && info.args[2]&unix.O_CREAT == 0
	if errno != 0 || info.op != unix.PTRACE_SYSCALL_INFO_ENTRY || !ok || opensExisting {
		return ""
	}
	var path string
	if c.path != none {
		path = readString(tid, info.args[c.path])
	}
	if !filepath.IsAbs(path) {
		link := "cwd"
		if c.fd != none && int32(info.args[c.fd]) != unix.AT_FDCWD {
			link = fmt.Sprint("fd/", int32(info.args[c.fd]))
		}
		base, _ := os.Readlink(fmt.Sprintf("/proc/%d/%s", tid, link))
		if !filepath.IsAbs(base) {
			return "" // a pipe or a socket
		}
		path = filepath.Join(base, path)
	}
	return program(tid) + " " + c.name + " " + path
}

func readString(tid int, address uint64) string {
	var text []byte
	for word := make([]byte, 8); ; address += 8 {
		n, err := unix.PtracePeekData(tid, uintptr(address), word)
		text = append(text, word[:n]...)
		if before, _, ended := strings.Cut(string(text), "\x00"); ended || err != nil {
			return before
		}
	}
}

func program(tid int) string {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", tid))
	return strings.TrimSpace(string(name))
}
