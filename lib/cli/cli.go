// Package cli is the command line of the toolkit: the flag groups that commands
// share, their parsing, and the exit codes.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/alecthomas/kong"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/manual"
)

// The exit codes of every command.
const (
	ExitOK     = 0 // done, or nothing to do
	ExitFailed = 1
	ExitUsage  = 2
)

// Process is a command's streams, environment and flags.
type Process struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Environ        []string
	// Flags are the flags that the command line gave, each as --name=value under
	// its main name. A flag that repeats has an element for each value.
	Flags []string
}

// LookupEnv is os.LookupEnv on the process's Environ.
func (p Process) LookupEnv(name string) (string, bool) {
	for i := len(p.Environ) - 1; i >= 0; i-- {
		if value, ok := strings.CutPrefix(p.Environ[i], name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// Getenv is os.Getenv on the process's Environ.
func (p Process) Getenv(name string) string {
	value, _ := p.LookupEnv(name)
	return value
}

// Command describes one binary. O is its kong flag struct.
type Command[O any] struct {
	Name    string
	Summary string
	Example string // shell lines, shown by --help
	// Stdin says what the command waits for, for someone who starts it on a terminal.
	// If that depends on the flags, O has a method ReadsStdin() bool.
	Stdin string
	// Run returns the exit code. Its context ends at SIGINT, SIGTERM or SIGHUP. The
	// defaults of O are in its tags, so whoever calls Run without Main must set them.
	Run func(context.Context, Process, O) int
}

// hasVerbs is implemented by the options of a command whose first argument is a verb.
type hasVerbs interface{ Verbs() []Verb }

// Verb describes one verb, for the man page and the completions.
type Verb = manual.Verb

// Main runs the command in this process and returns its exit code.
func (c Command[O]) Main() int {
	ctx := watchSignals()
	p := Process{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Environ: os.Environ()}
	var options O
	flags, err := c.parse(&options, os.Args[1:], p)
	if errors.Is(err, errAnswered) {
		return ExitOK
	}
	log := logging.New(p.Stderr, c.Name, "")
	if err != nil {
		log.Error(hint.With(err, "see %s --help", c.Name))
		return ExitUsage
	}
	reader, conditional := any(options).(interface{ ReadsStdin() bool })
	if c.Stdin != "" && (!conditional || reader.ReadsStdin()) && term.IsTerminal(unix.Stdin) {
		log.Infof("waiting on stdin for %s; end it with Ctrl-D, or see %s --help", c.Stdin, c.Name)
	}
	p.Flags = flags
	return c.Run(ctx, p, options)
}

// errAnswered ends parsing once --help or --version has been printed.
var errAnswered = errors.New("answered")

func (c Command[O]) parse(options *O, args []string, p Process) ([]string, error) {
	parser, err := kong.New(options,
		kong.Name(c.Name), kong.Description(c.Summary), kong.Writers(p.Stdout, p.Stderr),
		kong.DefaultEnvars("STRETCHER"), kong.Help(c.help), kong.PostBuild(tidyVariables))
	if err != nil {
		return nil, err
	}
	if format, ok := strings.CutPrefix(strings.Join(args, " "), "--generate="); ok {
		return nil, c.generate(p.Stdout, parser.Model, format)
	}
	if at := slices.IndexFunc(args, func(arg string) bool { return !utf8.ValidString(arg) }); at >= 0 {
		return nil, fmt.Errorf("argument %d is not UTF-8 text", at+1) // the parser would replace its bytes
	}
	args, given := normalize(args, parser.Model)
	if _, err := parser.Parse(args); err != nil {
		if strings.Contains(err.Error(), `"EOL"`) {
			return nil, fmt.Errorf("%s needs a value", args[len(args)-1])
		}
		return nil, err
	}
	return given, nil
}

func (c Command[O]) help(options kong.HelpOptions, ctx *kong.Context) error {
	options.NoAppSummary = true
	_, _ = fmt.Fprintln(ctx.Stdout, "Usage:", c.Name, manual.Command{Model: ctx.Model}.Synopsis())
	// A reader such as head may have left by now, which is no wrong usage.
	if err := kong.DefaultHelpPrinter(options, ctx); err != nil && !errors.Is(err, syscall.EPIPE) {
		return err
	}
	_, _ = fmt.Fprintf(ctx.Stdout, "\nExample:\n  %s\n", strings.ReplaceAll(c.Example, "\n", "\n  "))
	return errAnswered
}

// generate prints a man page or a completion script. It runs before parsing, so that no flag is required.
func (c Command[O]) generate(out io.Writer, model *kong.Application, format string) error {
	m := manual.Command{Model: model, Example: c.Example, Version: version}
	if options, ok := any(new(O)).(hasVerbs); ok {
		m.Verbs = options.Verbs()
	}
	text, ok := map[string]func() string{"man": m.Man, "bash": m.Bash, "zsh": m.Zsh}[format]
	if !ok {
		return errors.New("--generate takes man, bash or zsh, and no other flag")
	}
	if _, err := io.WriteString(out, text()); err != nil {
		return err
	}
	return errAnswered
}

// tidyVariables makes kong ignore empty environment variables, which environment files often have.
// An empty STRETCHER_RSYNC_VERBOSE is a real value, and an empty allow list or key is an error.
func tidyVariables(k *kong.Kong) error {
	for _, flag := range k.Model.Flags {
		for _, name := range flag.Envs {
			switch value, ok := os.LookupEnv(name); {
			case !ok || value != "" || flag.Name == "rsync-verbose":
			case slices.Contains([]string{"allow", "public-key", "app"}, flag.Name):
				// ignoring it would turn the check off
				return fmt.Errorf("%s is empty; give it a value, or unset it", name)
			default:
				flag.Envs, flag.Tag.Envs = nil, nil
			}
		}
	}
	return nil
}

// watchSignals returns a context that ends, with the signal's name as its
// cause, when the process is asked to stop. Later signals change nothing.
func watchSignals() context.Context {
	// Caught, not ignored: hooks would inherit an ignored SIGPIPE.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(stop, syscall.SIGHUP)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() {
		number, _ := (<-stop).(syscall.Signal)
		cancel(Interrupt{number})
	}()
	return ctx
}

// Interrupt is the cause of a context that a signal ended.
type Interrupt struct{ Signal syscall.Signal }

func (i Interrupt) Error() string { return "interrupted by " + unix.SignalName(i.Signal) }
