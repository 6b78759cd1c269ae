package piped

import (
	"os"
	"slices"

	"github.com/stretcher/stretcher/lib/internal/command/process"
)

// producers returns the processes that may yet write a record to a pipe: the commands before this one
// in a pipeline, whatever wraps either side. An ancestor is none. The pipe that sshd or a CI runner
// gives its child may stay idle for ever.
func producers(pipe os.FileInfo) process.Table {
	line, others := process.All().Split()
	writes := func(p process.Process) bool { return p.Writes(pipe) }
	writers := others.Where(writes)
	switch {
	case feedsLoop(pipe, line):
		return writers.Where(isAnnouncer)
	case slices.ContainsFunc(line, writes): // its other children may have inherited the writing end by accident
		writers = writers.Where(func(p process.Process) bool { return os.SameFile(p.File(1), pipe) })
	case len(writers) == 0:
		writers = hiddenNeighbours(pipe, line, others)
	}
	return writers.Where(func(p process.Process) bool { return !isIdle(p, others) })
}

func isAnnouncer(p process.Process) bool { return p.Name == "st-push" || p.Name == "st-fleet" }

// isIdle reports whether a writer is one of the commands that only keep a pipe open, and never print a record.
func isIdle(p process.Process, others process.Table) bool {
	switch args := p.Args(); p.Name {
	case "sleep", "yes":
		return true
	case "tail":
		return args[len(args)-1] == os.DevNull
	case "cat": // of a stdin that is idle itself
		rest := others.Where(func(other process.Process) bool { return other != p })
		stdin := p.File(0)
		if len(args) > 1 || stdin == nil || stdin.Mode().IsRegular() {
			return false
		}
		return stdin.Mode()&os.ModeNamedPipe == 0 ||
			!slices.ContainsFunc(rest, func(w process.Process) bool { return w.Writes(stdin) && !isIdle(w, rest) })
	}
	return false
}

// feedsLoop reports whether the pipe seems to be the input of a shell's loop, as in
// "list | while read app; do st-status $app; done". A subshell that has read something has it as stdin.
func feedsLoop(pipe os.FileInfo, line process.Table) bool {
	for i := 1; i+1 < len(line); i++ {
		if p := line[i]; p.Reads(pipe) && p.HasRead() && slices.Equal(p.Args(), line[i+1].Args()) {
			return true
		}
	}
	return false
}

// hiddenNeighbours finds a writer that runs as another user, as under sudo. Its files cannot be seen,
// but one shell has started it and this side of the pipeline, at the same moment.
func hiddenNeighbours(pipe os.FileInfo, line, others process.Table) process.Table {
	const moment = 100 // one second
	var found process.Table
	for i := 0; i+1 < len(line); i++ {
		side, shell := line[i], line[i+1]
		if shell.Reads(pipe) { // it has inherited the pipe, and so has not made it
			continue
		}
		found = append(found, others.Where(func(p process.Process) bool {
			together := p.Started <= side.Started && side.Started-p.Started <= moment
			return p.Parent == shell.ID && p.Session == shell.Session && together && p.Hidden()
		})...)
		if !shell.Hidden() { // it has made the pipe
			break
		}
	}
	return found
}
