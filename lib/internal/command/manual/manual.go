// Package manual writes a command's man page and shell completions from its kong model.
package manual

import (
	"fmt"
	"strings"

	"github.com/alecthomas/kong"
)

// Command describes one binary.
type Command struct {
	Model            *kong.Application
	Example, Version string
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
	line(".SH NAME\n%s \\- %s", name, roff(c.Model.Help))
	line(".SH SYNOPSIS\n.B %s\n%s", name, roff(strings.TrimSpace(strings.TrimPrefix(c.Model.Summary(), name))))
	if len(c.Model.Positional) > 0 {
		line(".SH ARGUMENTS")
	}
	for _, arg := range c.Model.Positional {
		line(".TP\n.I %s\n%s", roff(arg.Name), roff(arg.Help))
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

// completes returns how to complete a flag's value: "file", "dir", "words" with the choices, or "" if unknown.
func completes(f *kong.Flag) (kind string, words []string) {
	switch {
	case f.Enum != "":
		return "words", f.EnumSlice()
	case strings.Contains(f.PlaceHolder, "FILE"):
		return "file", nil
	case f.PlaceHolder == "DIR":
		return "dir", nil
	}
	return "", nil
}

// offer is the bash command that completes the current word to one of these.
func offer(words []string) string {
	return fmt.Sprintf(`mapfile -t COMPREPLY < <(compgen -W '%s' -- "$word")`, strings.Join(words, " "))
}

// Bash returns the completion script for bash.
func (c Command) Bash() string {
	var names []string
	var cases strings.Builder
	for _, f := range c.flags() {
		names = append(names, "--"+f.Name)
		if f.IsBool() {
			continue
		}
		action := "compopt +o default 2>/dev/null"
		switch kind, words := completes(f); kind {
		case "words":
			action = offer(words)
		case "file", "dir":
			action = ":" // bash's own completion of paths
		}
		fmt.Fprintf(&cases, "\t--%s) %s; return ;;\n", f.Name, action)
	}
	verbs := ""
	if args := c.Model.Positional; len(args) > 0 && args[0].Enum != "" {
		verbs = "\tif ((COMP_CWORD == 1)); then " + offer(args[0].EnumSlice()) + "; fi\n"
	}
	return fmt.Sprintf(`%[1]s() {
	local word=${COMP_WORDS[COMP_CWORD]} flag=${COMP_WORDS[COMP_CWORD - 1]}
	if [[ $word == = ]]; then word=; elif [[ $flag == = ]]; then flag=${COMP_WORDS[COMP_CWORD - 2]}; fi
	case $flag in
%[2]s	esac
%[5]s	if [[ $word == -* ]]; then mapfile -t COMPREPLY < <(compgen -W '%[3]s' -- "$word"); fi
}
complete -o default -F %[1]s %[4]s
`, "_"+strings.ReplaceAll(c.Model.Name, "-", "_"), cases.String(), strings.Join(names, " "), c.Model.Name, verbs)
}

// Zsh returns the completion function for zsh.
func (c Command) Zsh() string {
	escape := strings.NewReplacer("'", `'\''`, "[", `\[`, "]", `\]`, ":", `\:`).Replace
	specs := []string{"#compdef " + c.Model.Name + "\n_arguments"}
	for _, f := range c.flags() {
		spec := fmt.Sprintf("--%s[%s]", f.Name, escape(f.Help))
		if !f.IsBool() {
			kind, words := completes(f)
			action := map[string]string{
				"words": "(" + strings.Join(words, " ") + ")", "file": "_files", "dir": "_files -/", "": " ",
			}[kind]
			spec = fmt.Sprintf("--%s=[%s]:%[1]s:%[3]s", f.Name, escape(f.Help), action)
		}
		if f.IsSlice() {
			spec = "*" + spec
		}
		specs = append(specs, "'"+spec+"'")
	}
	for _, arg := range c.Model.Positional {
		if arg.Enum != "" {
			specs = append(specs, fmt.Sprintf("':%s:(%s)'", arg.Name, strings.Join(arg.EnumSlice(), " ")))
		} else {
			specs = append(specs, fmt.Sprintf("'::%s:_files -/'", arg.Name))
		}
	}
	return strings.Join(specs, " \\\n\t") + "\n"
}
