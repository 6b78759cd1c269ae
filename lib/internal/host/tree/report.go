package tree

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Action is what a commit does with a path.
type Action byte

// The value of an action is the character that marks it in a listing.
const (
	Add     Action = '+'
	Update  Action = '~'
	Delete  Action = '-'
	Protect Action = '='
)

// Change is one line of a listing. The path of a directory ends in a slash.
type Change struct {
	Action Action
	Path   string
}

// String quotes a path that has a quote, a control character or invalid UTF-8, so that it prints as
// one line.
func (c Change) String() string {
	path := c.Path
	needsQuotes := func(r rune) bool { return !strconv.IsPrint(r) || r == '"' }
	if !utf8.ValidString(path) || strings.ContainsFunc(path, needsQuotes) {
		path = strconv.Quote(path)
	}
	return string(rune(c.Action)) + " " + path
}

// Report says how dest differs from the release. The counts leave out
// directories, and an entry that differs only in mtime is unchanged.
type Report struct {
	Added, Changed, Deleted, Unchanged int

	Changes  []Change // sorted by path
	Warnings []string
}

func (r *Report) note(action Action, path string, isDir bool) {
	switch {
	case isDir && path == "":
		path = "./"
	case isDir:
		path += "/"
	case action == Add:
		r.Added++
	case action == Update:
		r.Changed++
	case action == Delete:
		r.Deleted++
	}
	r.Changes = append(r.Changes, Change{action, path})
}
