package releasedir

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/internal/host/dirfd"
)

const journalName = ".stretcher-carrying"

// journal lets a later run finish carrying paths over. It is a file in shared/, until a deploy succeeds.
type journal struct {
	path  string
	file  *os.File // nil until it is written to
	moves []move
	marks map[string]bool
	scope string // the Link of the move at hand: the marks of one say nothing about another

	foreign bool // others could have written the file, so it was not read
}

// Memory holds the journal between the steps of one deploy. A hook that runs chown -R or chmod -R on
// shared/ makes the file itself untrustworthy.
type Memory struct{ journal *journal }

// recall fills a journal that could not be read from the step before, and keeps it for the next.
func (m *Memory) recall(j *journal) {
	if m == nil {
		return
	}
	if j.foreign && m.journal != nil {
		j.moves, j.marks = m.journal.moves, m.journal.marks
	}
	m.journal = j
}

// move is a path of an earlier release that has become shared.
type move struct {
	Link string `json:"link"` // what current held while that release was live
	At   string `json:"at"`
}

type journalLine struct {
	Move *move  `json:"move,omitempty"`
	Mark string `json:"mark,omitempty"`
}

// A mark says one of these about a version of a file.
const (
	carried = "carried" // it is in a release, and has been dealt with
	copied  = "copied"  // it is in shared/, and came from the release
)

// mark names a version of a file. A hard link is the same file whatever is written to it.
func mark(kind, at string, info dirfd.Info, hardLink bool) string {
	if hardLink {
		return fmt.Sprintf("%s %+q %d", kind, at, info.Inode)
	}
	return fmt.Sprintf("%s %+q %d %d %d", kind, at, info.Inode, info.Size, info.Mtime)
}

// openOwn refuses a file that another user has put there: the service may write to shared/.
func (j *journal) openOwn(flags int) (*os.File, error) {
	f, err := os.OpenFile(j.path, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	info, err := dirfd.File(f.Fd()).Stat()
	if err != nil || !isOwn(info) {
		_ = f.Close()
		return nil, fmt.Errorf("%s belongs to another user", j.path)
	}
	return f, nil
}

func isOwn(info dirfd.Info) bool {
	return info.Type() == unix.S_IFREG && trusted(info.UID) && info.Links == 1 && info.Mode&0o022 == 0
}

// readJournal stops at damage. Files then count as data on both sides, and both versions are kept.
func readJournal(shared string) *journal {
	j := &journal{path: filepath.Join(shared, journalName), marks: map[string]bool{}}
	f, err := j.openOwn(os.O_RDONLY)
	if err != nil {
		info, err := dirfd.Cwd.Lstat(j.path)
		j.foreign = err == nil && !isOwn(info)
		return j
	}
	defer func() { _ = f.Close() }()
	for lines := json.NewDecoder(f); ; {
		var line journalLine
		if lines.Decode(&line) != nil {
			return j
		}
		if line.Move != nil && filepath.IsLocal(line.Move.At) {
			j.moves = append(j.moves, *line.Move)
		}
		j.marks[line.Mark] = true
	}
}

func (j *journal) append(line journalLine) (err error) {
	if j.file == nil {
		j.file, err = j.openOwn(os.O_WRONLY | os.O_APPEND | os.O_CREATE)
	}
	if err != nil {
		return err
	}
	return json.NewEncoder(j.file).Encode(line)
}

// renew replaces a foreign file with what this deploy knows.
func (j *journal) renew(durable bool) error {
	if !j.foreign {
		return nil
	}
	var text bytes.Buffer
	lines := json.NewEncoder(&text) // cannot fail: a line has only plain fields
	for _, m := range j.moves {
		_ = lines.Encode(journalLine{Move: &m})
	}
	for mark := range j.marks {
		_ = lines.Encode(journalLine{Mark: mark})
	}
	err := os.Remove(j.path)
	if err == nil {
		j.foreign = false
		j.file, err = j.openOwn(os.O_WRONLY | os.O_APPEND | os.O_CREATE | os.O_EXCL)
	}
	if err == nil {
		_, err = text.WriteTo(j.file)
	}
	if err != nil || !durable {
		return err
	}
	return j.file.Sync()
}

func (j *journal) scoped(mark string) string { return fmt.Sprintf("%+q %s", j.scope, mark) }

func (j *journal) has(mark string) bool { return j.marks[j.scoped(mark)] }

func (j *journal) note(mark string) error {
	if j.has(mark) {
		return nil
	}
	mark = j.scoped(mark)
	j.marks[mark] = true
	return j.append(journalLine{Mark: mark})
}

// begin enters a move, before the release is changed.
func (j *journal) begin(m move, durable bool) error {
	if err := j.renew(durable); err != nil {
		return err
	}
	if slices.Contains(j.moves, m) {
		return nil
	}
	j.moves = append(j.moves, m)
	if err := j.append(journalLine{Move: &m}); err != nil || !durable {
		return err
	}
	return j.file.Sync()
}

func (j *journal) close() {
	if j.file != nil {
		_ = j.file.Close()
	}
}
