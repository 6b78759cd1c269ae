// Command options shows what each way to give a flag does to a command's Options. It uses only
// names that release 1.0.0 exported, and the upgrade test builds it against both releases.
//
//	options list >trials    every flag of every command, in each spelling and as a variable
//	options <trials         the same, with the exit code and the Options that each gives
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"reflect"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/stretcher/stretcher/lib/apply"
	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/fetch"
	"github.com/stretcher/stretcher/lib/history"
	"github.com/stretcher/stretcher/lib/job"
	"github.com/stretcher/stretcher/lib/pack"
	"github.com/stretcher/stretcher/lib/pipeline"
	"github.com/stretcher/stretcher/lib/push"
	"github.com/stretcher/stretcher/lib/spread"
	"github.com/stretcher/stretcher/lib/status"
	"github.com/stretcher/stretcher/lib/verify"
)

// trial is one command line. Without a Flag, it shows the defaults.
type trial struct {
	Command, Flag   string
	Args            []string
	Variable, Value string
	Exit            int
	Options         json.RawMessage `json:",omitempty"`
}

type command struct {
	name  string
	model *kong.Application
	parse func(*trial)
}

func describe[O any](name string) command {
	parse := func(t *trial) {
		os.Args = append([]string{name}, t.Args...)
		t.Exit = cli.Command[O]{Name: name, Run: func(_ context.Context, _ cli.Process, options O) int {
			var err error
			t.Options, err = json.Marshal(options)
			check(err)
			return cli.ExitOK
		}}.Main()
	}
	return command{name, kong.Must(new(O), kong.DefaultEnvars("STRETCHER")).Model, parse}
}

func main() {
	commands := []command{
		describe[apply.Options]("st-apply"), describe[fetch.Options]("st-fetch"),
		describe[history.Options]("st-history"), describe[pack.Options]("st-pack"),
		describe[push.Options]("st-push"), describe[spread.Options]("st-spread"),
		describe[status.Options]("st-status"), describe[verify.Options]("st-verify"),
		describe[pipeline.Options]("stretcher"),
	}
	out := json.NewEncoder(os.Stdout)
	if len(os.Args) > 1 {
		for _, c := range commands {
			for _, t := range c.trials() {
				check(out.Encode(t))
			}
		}
		return
	}
	for in := json.NewDecoder(os.Stdin); in.More(); {
		var t trial
		check(in.Decode(&t))
		commands[slices.IndexFunc(commands, func(c command) bool { return c.name == t.Command })].try(&t)
		check(out.Encode(t))
	}
}

func (c command) try(t *trial) {
	os.Clearenv()
	if t.Variable != "" {
		check(os.Setenv(t.Variable, t.Value))
	}
	c.parse(t)
}

func (c command) trials() []trial {
	all := []trial{{Command: c.name, Args: c.required("")}}
	for _, f := range c.model.Flags {
		if f.Name == "help" || f.Name == "version" { // they print, and set no option
			continue
		}
		base, value := c.required(f.Name), sample(f)
		for _, args := range spellings(f, value) {
			all = append(all, trial{Command: c.name, Flag: f.Name, Args: slices.Concat(base, args)})
		}
		for _, variable := range f.Envs {
			all = append(all, trial{Command: c.name, Flag: f.Name, Args: base, Variable: variable, Value: value})
		}
	}
	return all
}

// required returns the arguments without which the command would refuse a flag.
func (c command) required(flag string) []string {
	args := map[string][]string{
		"st-apply exit-code": {"--dry-run"}, "stretcher exit-code": {"--dry-run"},
		"st-push node": {"--event=e"}, "st-push service": {"--event=e"}, "st-push tag": {"--event=e", "--service=s"},
	}[c.name+" "+flag]
	for _, f := range c.model.Flags {
		if f.Required && f.Name != flag {
			args = append(args, "--"+f.Name+"=required")
		}
	}
	for _, p := range c.model.Positional {
		args = append(args, p.Name)
	}
	return args
}

func spellings(f *kong.Flag, value string) (all [][]string) {
	var names []string
	for _, name := range append([]string{f.Name}, f.Aliases...) {
		names = append(names, "--"+name, "-"+name)
	}
	if f.Short != 0 {
		names = append(names, "-"+string(f.Short))
	}
	for _, name := range names {
		apart := []string{name, value}
		if f.IsBool() {
			apart = apart[:1]
		}
		all = append(all, apart, []string{name + "=" + value})
	}
	return all
}

// sample returns a valid value that is not the flag's default.
func sample(f *kong.Flag) string {
	kind := f.Target.Type()
	if kind.Kind() == reflect.Pointer || kind.Kind() == reflect.Slice {
		kind = kind.Elem()
	}
	switch {
	case f.IsBool():
		return "true"
	case f.Enum != "":
		return slices.DeleteFunc(f.EnumSlice(), func(choice string) bool { return choice == f.Default })[0]
	case kind == reflect.TypeFor[job.Duration]():
		return "7m"
	case kind == reflect.TypeFor[cli.Size]():
		return "7MB"
	case kind.Kind() == reflect.String:
		return "sample"
	default:
		return "7"
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
