package pipeline

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/internal/command/hint"
	"github.com/stretcher/stretcher/lib/internal/command/record"
	"github.com/stretcher/stretcher/lib/job"
)

// The flags of each stage. Their own Options types would link in their code.
type (
	fetchFlags struct {
		cli.CommonFlags
		cli.SourceFlags
		cli.FetchFlags
	}
	verifyFlags struct {
		cli.CommonFlags
		cli.DirFlags
		cli.SourceFlags
		cli.VerifyFlags
	}
	applyFlags struct {
		cli.CommonFlags
		cli.DirFlags
		cli.ApplyFlags
	}
)

// share returns those of the given flags that a stage takes.
func share[F fetchFlags | verifyFlags | applyFlags](given []string) []string {
	if len(given) == 0 {
		return nil
	}
	known := kong.Must(new(F)).Model.Flags
	return slices.DeleteFunc(slices.Clone(given), func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return !slices.ContainsFunc(known, func(f *kong.Flag) bool { return "--"+f.Name == name })
	})
}

// child is a running stage.
type child struct {
	name   string
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout bytes.Buffer
}

func start(p cli.Process, o Options) ([]*child, error) {
	stages := []*child{
		newChild(p, "st-fetch", share[fetchFlags](p.Flags)),
		newChild(p, "st-verify", share[verifyFlags](p.Flags)),
		newChild(p, "st-apply", share[applyFlags](p.Flags)),
	}
	stages[0].cmd.Stdin = p.Stdin
	if stdout, ok := p.Stdout.(*os.File); ok && !o.JSON {
		apply := stages[2].cmd
		apply.ExtraFiles, apply.Args = []*os.File{stdout}, append(apply.Args, "--hook-stdout-fd=3")
	}
	for _, s := range stages {
		if s.cmd.Err != nil {
			return nil, hint.With(fmt.Errorf("%s is neither beside stretcher nor on PATH", s.name), "install st-fetch, st-verify and st-apply together with stretcher")
		}
	}
	for i, s := range stages {
		var err error
		if i > 0 {
			s.stdin, err = s.cmd.StdinPipe()
		}
		if err == nil {
			err = s.cmd.Start()
		}
		if err != nil {
			abandon(stages[:i])
			return nil, fmt.Errorf("start %s: %w", s.name, err)
		}
	}
	return stages, nil
}

func newChild(p cli.Process, name string, flags []string) *child {
	c := &child{name: name, cmd: exec.Command(find(name), flags...)}
	c.cmd.Env, c.cmd.Stdout, c.cmd.Stderr = p.Environ, &c.stdout, p.Stderr
	return c
}

// find prefers the binary beside this one's real path, which is of the same release.
func find(name string) string {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), name)); err == nil {
			return path
		}
	}
	return name
}

// feed ignores errors: a stage that cannot be written to has ended, and wait says how.
func (c *child) feed(rec *job.Record) {
	_ = record.Write(c.stdin, rec)
	_ = c.stdin.Close()
}

func (c *child) wait() ([]byte, error) {
	err := c.cmd.Wait()
	return c.stdout.Bytes(), err
}

// abandon ends stages that have been given no job.
func abandon(stages []*child) {
	for _, s := range stages {
		_ = s.cmd.Process.Kill()
		_, _ = s.wait()
	}
}
