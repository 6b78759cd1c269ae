// Package manual writes a command's man page and shell completions from its kong model.
package manual

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// Command describes one binary.
type Command struct {
	Model            *kong.Application
	Example, Version string
	Verbs            []Verb
}

// Verb is one value of a command's first argument.
type Verb struct {
	Name     string
	Operands string   // as in a synopsis
	Needs    []string // the names of the flags that it requires
	Takes    []string // and of the optional ones that not every verb has
	Help     string
}

// commandAt returns the index of the argument that begins another command's line, or -1.
func (c Command) commandAt() int {
	return slices.IndexFunc(c.Model.Positional, func(p *kong.Positional) bool { return p.Passthrough })
}

// Synopsis returns what follows the command's name in its usage line.
func (c Command) Synopsis() string {
	synopsis := strings.TrimSpace(strings.TrimPrefix(c.Model.Summary(), c.Model.Name))
	if c.commandAt() >= 0 { // a flag at the end would go to the other command
		return "[flags] " + strings.TrimSuffix(synopsis, " [flags]")
	}
	return synopsis
}

// verbSynopsis returns a verb's operands and its own flags.
func (c Command) verbSynopsis(v Verb) string {
	words := []string{v.Operands}
	for _, f := range c.flags() {
		if slices.Contains(v.Needs, f.Name) {
			words = append(words, f.String())
		}
	}
	for _, f := range c.flags() {
		if slices.Contains(v.Takes, f.Name) {
			words = append(words, "["+f.String()+"]")
		}
	}
	return strings.Join(words, " ")
}

func (c Command) flags() (shown []*kong.Flag) {
	for _, f := range c.Model.Flags {
		if !f.Hidden {
			shown = append(shown, f)
		}
	}
	return shown
}

// roff escapes text for use within a line, or at its start.
func roff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "\n", "\n\\&").Replace(text)
}

// Man returns the man page.
func (c Command) Man() string {
	var page strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&page, format+"\n", args...) }
	name := c.Model.Name
	line(`.TH %s 1 "" "stretcher %s" "User Commands"`, strings.ToUpper(name), c.Version)
	line(".nh\n.ad l") // a flag or a variable that is split over two lines cannot be searched for
	line(".SH NAME\n%s \\- %s", name, roff(c.Model.Help))
	line(".SH SYNOPSIS\n.B %s\n%s", name, roff(c.Synopsis()))
	if len(c.Model.Positional) > 0 {
		line(".SH ARGUMENTS")
	}
	for _, arg := range c.Model.Positional {
		line(".TP\n.I %s\n%s", roff(arg.Name), roff(arg.Help))
	}
	if len(c.Verbs) > 0 {
		line(".SH VERBS\nEach is shown with the flags that only some verbs use.")
	}
	for _, v := range c.Verbs {
		line(".TP\n\\fB%s\\fR %s\n%s", roff(v.Name), roff(c.verbSynopsis(v)), roff(v.Help))
	}
	line(".SH OPTIONS")
	for _, f := range c.flags() {
		line(".TP\n\\fB%s\\fR\n%s", roff(f.String()), roff(f.Help))
		if len(f.Envs) > 0 {
			line(".br\nVariable: %s", f.Envs[0])
		}
	}
	line(".SH EXIT STATUS\n0 when done, or when there was nothing to do; 1 after a failure; 2 for wrong usage.")
	line(".SH EXAMPLES\n.nf\n%s\n.fi", roff(c.Example))
	line(".SH SEE ALSO\nThe manual in share/doc/stretcher, under the prefix of this installation.")
	return page.String()
}
