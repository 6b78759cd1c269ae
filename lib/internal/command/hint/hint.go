// Package hint attaches a remedy to an error, to be logged on a line of its own.
package hint

import (
	"errors"
	"fmt"
)

type hinted struct {
	error
	remedy string
}

func (h hinted) Unwrap() error { return h.error }

// With returns err with a remedy. The error's own text is unchanged.
func With(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return hinted{err, fmt.Sprintf(format, args...)}
}

// Of returns the outermost remedy in err, or "".
func Of(err error) string {
	h, _ := errors.AsType[hinted](err)
	return h.remedy
}
