// Package hint attaches a remedy to an error, to be logged on a line of its own.
package hint

import (
	"errors"
	"fmt"
	"strings"
)

type hinted struct {
	error
	remedy    string
	multiline bool
}

func (h hinted) Unwrap() error { return h.error }

// With returns err with a remedy. The error's own text is unchanged. A format with a newline makes a
// remedy of several lines, whose arguments must not be text from outside.
func With(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return hinted{err, fmt.Sprintf(format, args...), strings.Contains(format, "\n")}
}

// Of returns the outermost remedy in err, or "".
func Of(err error) string {
	h, _ := errors.AsType[hinted](err)
	return h.remedy
}

// Multiline reports whether the newlines in the remedy of err are its author's, and not part of a name.
func Multiline(err error) bool {
	h, _ := errors.AsType[hinted](err)
	return h.multiline
}
