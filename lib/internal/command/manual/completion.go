package manual

import (
	"fmt"
	"strings"

	"github.com/alecthomas/kong"
)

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
	return fmt.Sprintf(`%[1]s() {
	local word=${COMP_WORDS[COMP_CWORD]} flag=${COMP_WORDS[COMP_CWORD - 1]}
	if [[ $word == = ]]; then word=; elif [[ $flag == = ]]; then flag=${COMP_WORDS[COMP_CWORD - 2]}; fi
%[5]s	case $flag in
%[2]s	esac
%[6]s	if [[ $word == -* ]]; then %[3]s; fi
}
complete -o default -F %[1]s %[4]s
`, "_"+strings.ReplaceAll(c.Model.Name, "-", "_"), cases.String(), offer(names), c.Model.Name,
		c.bashPosition(), c.bashArgument())
}

// bashPosition returns the code that counts the arguments before the current word, for a command that needs that.
// Bash splits a word at = and :, so the parts on both sides of those count once.
func (c Command) bashPosition() string {
	if len(c.Verbs) == 0 && c.commandAt() < 0 {
		return ""
	}
	var withValue []string
	for _, f := range c.flags() {
		if !f.IsBool() {
			withValue = append(withValue, "--"+f.Name)
		}
	}
	code := fmt.Sprintf(`	local i position=0
	for ((i = 1; i < COMP_CWORD; i++)); do
		case ${COMP_WORDS[i - 1]} in %s | = | :) continue ;; esac
		case ${COMP_WORDS[i]} in -* | = | :) ;; *) position=$((position + 1)) ;; esac
	done
`, strings.Join(withValue, " | "))
	if at := c.commandAt(); at >= 0 {
		code += fmt.Sprintf("\tif ((position > %d)); then return; fi # the rest belongs to the other command\n", at)
	}
	return code
}

// bashArgument returns the code that completes a verb, or the name of another command.
func (c Command) bashArgument() string {
	var verbs []string
	for _, v := range c.Verbs {
		verbs = append(verbs, v.Name)
	}
	const code = "\tif ((position == %d)) && [[ $flag != : && $word != : ]]; then %s; fi\n"
	switch at := c.commandAt(); {
	case len(verbs) > 0:
		return fmt.Sprintf(code, 0, offer(verbs))
	case at >= 0:
		return fmt.Sprintf(code, at, `mapfile -t COMPREPLY < <(compgen -c -- "$word" | sort -u)`)
	default:
		return ""
	}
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
		specs = append(specs, "'"+zshArgument(arg)+"'")
	}
	return strings.Join(specs, " \\\n\t") + "\n"
}

func zshArgument(arg *kong.Positional) string {
	switch {
	case arg.Passthrough: // _normal completes the remaining words as a command line of their own
		return fmt.Sprintf("(-)*:::%s:_normal", arg.Name)
	case arg.Enum != "":
		return fmt.Sprintf(":%s:(%s)", arg.Name, strings.Join(arg.EnumSlice(), " "))
	case arg.Name == "dest":
		return ":dest:_files -/"
	case arg.Name == "dir": // st-pack also takes a file
		return ":dir:_files"
	default: // a name or a URL; _guard leaves a word with a dash to the flags
		return fmt.Sprintf(`:%[1]s:_guard "^-*" %[1]s`, arg.Name)
	}
}
