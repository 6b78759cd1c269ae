package dump

import (
	"bytes"
	"fmt"
	"regexp"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
)

const (
	maxStrays     = 10_000
	maxStraySize  = 4096
	maxStrayNotes = 5

	klogHeader = `\d{4} \d\d:\d\d:\d\d`
	powerShell = `^(kubectl(\.exe)? : )?` // it puts the command's name before the first line of stderr
)

var (
	// terminalCode is a colour, a cursor movement or a window title.
	terminalCode = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\)|\(B|[=>])`)
	// failure says that something is missing from the dump. Failed discovery of other API groups does no harm.
	failure = regexp.MustCompile(powerShell + `((?i:error)(:| from server)|Unable to connect to the server|` +
		`The connection to the server|curl: \(\d+\)|\S+: .*not found|F` + klogHeader + `|` +
		`E` + klogHeader + `.*(Failed to list|reading response body|resource list for (apps/)?v1:))`)
	harmless = regexp.MustCompile(powerShell + `((?i:warning):|[IW]` + klogHeader + `|Cluster info dumped to |` +
		`Script (started|done) on )`)
	stderrStart = regexp.MustCompile(`^(kubectl(\.exe)? : |E` + klogHeader + `)`)
	prompt      = regexp.MustCompile(`^([^"'{]*[$#%>❯] |\+ )(kubectl|k|oc|curl|exit)\s`)
	forPeople   = regexp.MustCompile(`^(NAME(SPACE)? {2,}[A-Z]|Name: {2,}\S)`)
	compressed  = regexp.MustCompile(`^(\x1f.\x08|\(.\/.|.7zXZ\x00|BZh\d1AY|PK\x03\x04)`)
)

// foreign judges the lines that were saved with a dump, but are no part of it.
type foreign struct {
	strays, firstLine int
	notes             []string
}

// known reports whether a line is one that kubectl or a shell prints. It fails if the line shows that
// the dump is incomplete, or is no dump.
func (f *foreign) known(line []byte, number int) (bool, error) {
	line = line[:min(len(line), maxStraySize)]
	switch {
	case compressed.Match(line):
		return true, hint.With(fmt.Errorf("line %d starts compressed data", number),
			"unpack it first, as in: zcat dump.json.gz | st-spread")
	case bytes.IndexByte(line, 0) >= 0:
		return true, hint.With(fmt.Errorf("line %d is binary data, or text in another encoding than the rest", number),
			"give text, and join only files of one encoding")
	case failure.Match(line):
		return true, hint.With(
			fmt.Errorf("line %d says that the command which made the dump failed: %s", number, excerpt(line)),
			"mend that and dump again; to audit only what was listed, delete the line")
	case forPeople.Match(line):
		return true, hint.With(fmt.Errorf("line %d starts a table or a description, not JSON or YAML", number),
			"use kubectl get with -o json")
	case harmless.Match(line), prompt.Match(line):
		return true, nil
	case stderrStart.Match(line):
		return true, f.skip(line, number)
	}
	return false, nil
}

// skip passes over a line that may matter, and so leaves a note.
func (f *foreign) skip(line []byte, number int) error {
	f.strays++
	if f.strays == 1 {
		f.firstLine = number
	}
	switch {
	case len(line) > maxStraySize:
		return notAnObject(number)
	case f.strays > maxStrays:
		return fmt.Errorf("more than %d lines are not JSON or YAML, from line %d on", maxStrays, f.firstLine)
	case f.strays <= maxStrayNotes:
		f.notes = append(f.notes, fmt.Sprintf("skipped line %d, which is not JSON or YAML: %s", number, excerpt(line)))
	}
	return nil
}

func (f *foreign) summary() []string {
	if more := f.strays - maxStrayNotes; more > 0 {
		return append(f.notes, fmt.Sprintf("skipped %d more of such lines", more))
	}
	return f.notes
}

func notAnObject(line int) error {
	return fmt.Errorf("line %d is not the start of a JSON or YAML object", line)
}

func excerpt(line []byte) string { return fmt.Sprintf("%.300s", bytes.TrimSpace(line)) }
