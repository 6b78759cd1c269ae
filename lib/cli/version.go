package cli

import (
	"fmt"

	"github.com/alecthomas/kong"
)

// version is a constant, so that it is the same however the binaries are built. The Makefile reads it from here.
const version = "1.1.0"

type versionFlag bool

// BeforeReset is kong's earliest hook, so --version works whatever else is wrong.
func (versionFlag) BeforeReset(app *kong.Kong) error {
	_, _ = fmt.Fprintln(app.Stdout, app.Model.Name, "v"+version)
	return errAnswered
}
