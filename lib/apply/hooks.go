package apply

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stretcher/stretcher/lib/cli"
	"github.com/stretcher/stretcher/lib/internal/command/logging"
	"github.com/stretcher/stretcher/lib/internal/command/record"
	"github.com/stretcher/stretcher/lib/internal/host/health"
	"github.com/stretcher/stretcher/lib/internal/host/hook"
	"github.com/stretcher/stretcher/lib/job"
)

// release is what hooks are told that they run for. In an automatic rollback it is not the job's.
type release struct {
	id, url  string
	manifest *job.Manifest
	dir      string // its own directory, if the strategy gives it one
	previous string // the release that it replaces
}

// hooks runs a manifest's commands and its health check.
type hooks struct {
	process cli.Process
	log     *logging.Logger
	timeout time.Duration // of one hook, unless the manifest sets it
	eventID string

	// Success and failure hooks read the log from transcript, and write to stdout.
	transcript *hook.Transcript // nil if there are none
	stdout     io.Writer
}

func newHooks(p cli.Process, o Options, log *logging.Logger, rec *job.Record, stateDir string) *hooks {
	h := &hooks{process: p, log: log, timeout: time.Duration(o.HookTimeout)}
	if rec.Event != nil {
		h.eventID = rec.Event.ID
	}
	if o.HookStdoutFD != 0 {
		unix.CloseOnExec(int(o.HookStdoutFD)) // or a hook's daemon would hold it open
		h.stdout = os.NewFile(uintptr(o.HookStdoutFD), "hook stdout")
	}
	if m := rec.Manifest; m != nil && len(m.Commands.Success)+len(m.Commands.Failure) > 0 {
		h.transcript = &hook.Transcript{Dir: stateDir}
		for _, line := range rec.Log {
			_, _ = io.WriteString(h.transcript, line+"\n")
		}
		log.CopyTo(h.transcript)
	}
	return h
}

func (h *hooks) close() {
	if h.transcript != nil {
		h.transcript.Close()
	}
}

// run runs a list in order, up to the first failure.
func (h *hooks) run(ctx context.Context, r release, list string, commands []string) error {
	for i := range commands {
		if err := h.runAt(ctx, r, list, commands, i); err != nil {
			return err
		}
	}
	return nil
}

func (h *hooks) runAt(ctx context.Context, r release, list string, commands []string, i int) error {
	return h.runOne(ctx, hook.Label(list, i, commands[i]), h.hook(r, list, commands[i]))
}

func (h *hooks) runOne(ctx context.Context, label string, one hook.Hook) error {
	h.log.Infof("running %s", label)
	if err := one.Run(ctx); err != nil {
		return fmt.Errorf("%s: %w", label, err)
	}
	return nil
}

// notify runs the success or the failure hooks, which cannot change the outcome.
func (h *hooks) notify(ctx context.Context, r release, status job.Status, verdict string) {
	list, commands := "failure", r.manifest.Commands.Failure
	if status == job.Deployed {
		list, commands = "success", r.manifest.Commands.Success
	}
	for i, command := range commands {
		one := h.hook(r, list, command)
		one.Env = append(one.Env, "STRETCHER_STATUS="+string(status))
		one.Stdin = io.MultiReader(h.transcript.Reader(), strings.NewReader(h.log.Command()+": "+verdict+"\n"))
		one.Stdout = h.stdout
		h.log.Warn(h.runOne(ctx, hook.Label(list, i, command), one))
	}
}

// checkHealth passes a release that has no health check.
func (h *hooks) checkHealth(ctx context.Context, r release) error {
	check := r.manifest.Health
	if check == nil {
		return nil
	}
	h.log.Infof("checking health")
	if err := health.Await(ctx, *check, h.probe(r)); err != nil {
		return fmt.Errorf("health check: %w", err)
	}
	return nil
}

// isHealthy asks once, since a service that has been running needs no time to come up.
func (h *hooks) isHealthy(ctx context.Context, r release) bool {
	if r.manifest.Health == nil {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(r.manifest.Health.Timeout))
	defer cancel()
	return h.probe(r)(ctx) == nil
}

func (h *hooks) probe(r release) health.Probe {
	check := r.manifest.Health
	if check.URL == "" {
		return h.hook(r, "health", check.Command).Run
	}
	return health.HTTP(check.URL)
}

func (h *hooks) hook(r release, list, command string) hook.Hook {
	return hook.Hook{
		Command: command, Env: h.environment(r), Stderr: h.log.Output(list),
		Timeout: cmp.Or(time.Duration(r.manifest.Commands.Timeout), h.timeout),
	}
}

// environment sets every variable, if only to nothing, since this process may itself be run by a hook.
func (h *hooks) environment(r release) []string {
	m := r.manifest
	env := slices.DeleteFunc(slices.Clone(h.process.Environ), func(v string) bool {
		return strings.HasPrefix(v, "STRETCHER_STATUS=")
	})
	for _, name := range slices.Sorted(maps.Keys(m.Commands.Env)) {
		env = append(env, name+"="+m.Commands.Env[name])
	}
	if index := h.process.Getenv("CONSUL_INDEX"); index != "" {
		env = append(env, record.OuterIndex+"="+index)
	}
	return append(env,
		"STRETCHER_DEST="+m.Dest,
		"STRETCHER_RELEASE="+r.id,
		"STRETCHER_RELEASE_DIR="+r.dir,
		"STRETCHER_PREVIOUS_RELEASE="+r.previous,
		"STRETCHER_MANIFEST_URL="+r.url,
		"STRETCHER_EVENT_ID="+h.eventID,
	)
}
